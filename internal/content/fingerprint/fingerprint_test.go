package fingerprint

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
)

func newKey(t *testing.T, secret string) *Key {
	t.Helper()
	key, err := New(secret)
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestSpellingsOfOneIndicatorAgree(t *testing.T) {
	key := newKey(t, "sixteen or more characters")
	seen := map[uint64]bool{}
	for _, spellings := range [][]string{
		{"evil.example", "https://WWW.Evil.example:8443/a?b", "hxxps://evil[.]example/x", "evil.example/path", "evil.example."},
		{"eve@evil.example", " <Eve@Evil.example> ", "mailto:eve@evil.example", "eve[@]evil[.]example"},
		{"GB29NWBK60161331926819", "gb29 nwbk 6016 1331 9268 19"},
		{"+1 (555) 010-4477", "15550104477"},
		{"CUST-0042", "'cust-0042'"},
		{"CUST-0043"},
	} {
		want := key.Indicator(spellings[0])
		if seen[want] {
			t.Errorf("%q has another value's fingerprint", spellings[0])
		}
		seen[want] = true
		for _, s := range spellings {
			if key.Indicator(s) != want {
				t.Errorf("%q differs from %q", s, spellings[0])
			}
		}
	}
}

// Stored fingerprints outlive a release.
func TestFingerprintsAreStableAndKeyed(t *testing.T) {
	key, other := newKey(t, "sixteen or more characters\n"), newKey(t, "sixteen or more characters!")
	if got := fmt.Sprintf("%v %x", key, key.Indicator("evil.example")); got != "3fca843e3ebd 6d820039fa2af301" {
		t.Errorf("got %s", got)
	}
	if key.ID() == other.ID() || key.Indicator("a") == other.Indicator("a") {
		t.Error("two keys agree")
	}
}

func TestRacingCreatorsShareOneKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "key")
	ids := make([]string, 8)
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() {
			if key, err := Create(path); err != nil {
				t.Error(err)
			} else {
				ids[i] = key.ID()
			}
		})
	}
	group.Wait()
	key, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(ids, ""); got != strings.Repeat(key.ID(), len(ids)) {
		t.Errorf("got keys %v, and %v is stored", ids, key)
	}
	files, _ := os.ReadDir(filepath.Dir(path))
	if info, _ := os.Stat(path); len(files) != 1 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got files %v and mode %v", files, info.Mode())
	}
}

func TestABadKeyIsNotReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	if err := os.WriteFile(path, []byte("short"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Create(path); err == nil || !strings.Contains(err.Error(), path+": a fingerprint key needs at least 16") {
		t.Errorf("got %v", err)
	}
}
