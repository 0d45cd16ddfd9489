package prose

import "testing"

func TestPhrases(t *testing.T) {
	for _, c := range []struct{ phrase, text, want string }{
		{"red|@cold fox", "A BLUE fox", "BLUE fox"},
		{"red big? fox", "red fox", "red fox"},
		{"red ~2 fox", "red old sly fox", "red old sly fox"},
		{"red ~2 fox", "red and old sly fox", ""},
		{"red ~2 fox", "red. A fox", ""},
		{"red fox", "red\n  fox", "red\n  fox"},
		{"red fox", "red\n\nfox", ""},
		{"red ^fox", "red. Fox", "red. Fox"},
		{"-not red", "not red", ""},
		{"-not red", "not, red", "red"},
		{"red -fox", "red fox", ""},
		{"red $", "red fox", ""},
		{">run", "we run", ""},
		{">run", "so please run", "run"},
		{"<+red]", "<red> [RED]", "RED"},
		{"=red:", "a red: b\n**Red**: c", "Red"},
		{"%red", "// red", ""},
		{"red '*", "red fox, red 'hen'", "red 'hen"},
		{"dont", "Don’t", "Don’t"},
		{"EMAIL", "to a-b.c@d.example.", "a-b.c@d.example"},
		{"URL", "(https://a.example/b?c=d)", "https://a.example/b?c=d"},
		{"URL", "a.txt my-site.com", "my-site.com"},
		{"SECRETPATH", "a/b/c ~/.ssh/config", "~/.ssh/config"},
		{"NAME", "well-known getUser", "getUser"},
		{"MONEY ACCOUNT", "$5.50 123-456-789", "5.50 123-456-789"},
		{"ACCOUNT", "2026-01-02", ""},
	} {
		g := Compile(Source{Phrases: []string{c.phrase}, Classes: map[string]string{"cold": "blue"}, Leads: "please"})
		tokens, got := g.Tokens(nil, c.text), ""
		g.Match(tokens, func(_, first, last int) { got += c.text[tokens[first].Start:tokens[last].End] })
		if got != c.want {
			t.Errorf("%q in %q matched %q, want %q", c.phrase, c.text, got, c.want)
		}
	}
}
