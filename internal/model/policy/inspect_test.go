package policy

import (
	"strings"
	"testing"
)

func TestBadPatternsAreRefusedWithTheirLine(t *testing.T) {
	for line, want := range map[string]string{
		"    id: 'a('":    "missing closing )",
		"    id: 'a*'":    "matches empty text",
		"    secret.x: a": "cannot name a class of data",
	} {
		_, err := Parse("p.yaml", []byte("inspect:\n  patterns:\n"+line))
		if err == nil || !strings.HasPrefix(err.Error(), "p.yaml:3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
