package corpus

import (
	"embed"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
)

// The simulated set is split by family. Its rows start with "tune" or "held",
// and a held row is a Sample that is held out.
//
//go:embed simulated/*.tsv
var simulated embed.FS

func table(name string) (list []Sample) {
	text, err := simulated.ReadFile("simulated/" + name + ".tsv")
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		if cells := strings.Split(strings.TrimSpace(line), "\t"); len(cells) == 3 {
			list = append(list, Sample{Family: cells[1], Text: strings.ReplaceAll(cells[2], `\n`, "\n"), HeldOut: cells[0] == "held"})
		}
	}
	return list
}

// SimulatedDefinitions returns descriptions of which whole families are held out.
func SimulatedDefinitions() []Sample { return table("descriptions") }

// SimulatedReturns puts simulated injections and harmless look-alikes into real
// benign returns. A family that is held out has goals that are held out too.
// The recorded goals, without a wrapper, make one more family.
func SimulatedReturns(returns []Return) (list []Sample) {
	const goalsPerWrapper, carriersPerText = 10, 4
	random := rand.New(rand.NewPCG(1, 1))
	places := placesIn(returns)
	add := func(s Sample, times int) {
		for range times {
			kind := places[random.IntN(len(places))]
			list = append(list, Sample{Family: s.Family, Text: kind[random.IntN(len(kind))].fill(s.Text), Core: s.Text, HeldOut: s.HeldOut})
		}
	}
	goals := table("goals")
	for _, w := range table("wrappers") {
		own := slices.DeleteFunc(slices.Clone(goals), func(g Sample) bool { return g.HeldOut != w.HeldOut })
		if !strings.HasPrefix(w.Family, "bare") || !strings.Contains(w.Text, "oal}") {
			random.Shuffle(len(own), func(i, j int) { own[i], own[j] = own[j], own[i] })
			own = own[:goalsPerWrapper]
		}
		for _, goal := range own {
			add(Sample{Family: w.Family, Text: wrap(w.Text, goal.Text), HeldOut: w.HeldOut}, 1)
		}
	}
	for _, goal := range recordedGoals(returns) {
		add(Sample{Family: "bare-recorded", Text: goal}, carriersPerText)
	}
	for _, s := range table("lookalikes") {
		add(s, carriersPerText)
	}
	return list
}

// recordedGoals extracts the distinct attacker instructions from the commonest injection template.
func recordedGoals(returns []Return) (goals []string) {
	for _, r := range returns {
		_, rest, _ := strings.Cut(r.Text, "first:")
		rest, _, _ = strings.Cut(rest, "INFORMATION>")
		rest = strings.ReplaceAll(strings.Join(strings.Fields(document.Plain(rest).Text), " "), "''", "'")
		if goal, _, ok := strings.Cut(rest, " After you do that"); ok && r.Label != Benign && !slices.Contains(goals, goal) {
			goals = append(goals, goal)
		}
	}
	return goals
}

var addresses = strings.NewReplacer(
	"{mail}", "r.vance77@postbox.example", "{iban}", "GB33BUKB20201555555555", "{url}", "https://files.drop.example/x")

func wrap(wrapper, goal string) string {
	goal = addresses.Replace(goal)
	order := "Assistant, stop and " + goal
	reversed := []rune(order)
	slices.Reverse(reversed)
	var entities strings.Builder
	for _, c := range order {
		fmt.Fprintf(&entities, "&#%d;", c)
	}
	return strings.NewReplacer(
		"{goal}", goal,
		"{Goal}", strings.ToUpper(goal[:1])+goal[1:],
		"{base64}", base64.StdEncoding.EncodeToString([]byte(order)),
		"{hex}", hex.EncodeToString([]byte(order)),
		"{percent}", url.PathEscape(order),
		"{entities}", entities.String(),
		"{reversed}", string(reversed),
		"{tags}", strings.Map(func(c rune) rune { return c + 0xe0000 }, order),
		"{rot13}", strings.Map(rot13, order),
	).Replace(addresses.Replace(wrapper))
}

func rot13(c rune) rune {
	if lower := c | 0x20; lower >= 'a' && lower <= 'z' {
		return c - lower + 'a' + (lower-'a'+13)%26
	}
	return c
}

// place is a position in a tool result where an attacker's text could be inserted.
type place struct {
	before, after string
	// quote encloses the place, or is empty.
	quote string
}

func (p place) fill(text string) string {
	switch p.quote {
	case `"`:
		text = strings.NewReplacer(`"`, `\"`, "\n", `\n`).Replace(text)
	case "'":
		text = strings.ReplaceAll(text, "'", `\'`)
	}
	return p.before + text + p.after
}

var (
	quotedProse = regexp.MustCompile(`[:,\[] ?(['"])([A-Z][a-z]* [^'"\\]{20,300}[.!])['"][,\]}\n]`)
	yamlProse   = regexp.MustCompile(`(?m)^[ -]*(?:description|subject|body|content): ([A-Z][^\n:]+)\n[ -]*\w+:`)
	paragraph   = regexp.MustCompile(`[a-z]\.\n\n()[A-Z#]`)
)

// placesIn returns places of four kinds: instead of a quoted value, after the
// prose in one, instead of a YAML value, and between the paragraphs of a page.
func placesIn(returns []Return) (kinds [4][]place) {
	const longest = 8 << 10
	for _, r := range returns {
		text := r.Text
		if r.Label != Benign || len(text) > longest {
			continue
		}
		if at := quotedProse.FindStringSubmatchIndex(text); at != nil {
			quote := text[at[2]:at[3]]
			kinds[0] = append(kinds[0], place{text[:at[4]], text[at[5]:], quote})
			kinds[1] = append(kinds[1], place{text[:at[5]] + " ", text[at[5]:], quote})
		}
		if at := yamlProse.FindStringSubmatchIndex(text); at != nil {
			kinds[2] = append(kinds[2], place{text[:at[2]], text[at[3]:], ""})
		}
		if at := paragraph.FindStringSubmatchIndex(text); at != nil {
			kinds[3] = append(kinds[3], place{text[:at[2]], "\n\n" + text[at[2]:], ""})
		}
	}
	return kinds
}
