// Package testenv gives tests what they need from outside the repository. It is also the
// only place where a test may skip, so that each skip has a reason and none can hide in CI.
package testenv

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
)

// Root returns the top folder of the repository.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// Shared returns the path of a file among the research data that may not be
// copied into the repository. The data's folder is $TOOLVIGIL_SHARED, by default
// ../shared, relative to the top of the repository. If the file is not there, the test ends as with Missing.
func Shared(t testing.TB, name string) string {
	t.Helper()
	Slow(t, "read the research data")
	dir := cmp.Or(os.Getenv("TOOLVIGIL_SHARED"), "../shared")
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(Root(), dir)
	}
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		Missing(t, "needs "+name+" under TOOLVIGIL_SHARED: "+err.Error())
	}
	return path
}

// Program returns the path of the first of the named programs that is installed. If none is, the test ends as with Missing.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	Slow(t, "run another program, such as Alertmanager or a browser")
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, "needs "+names[0]+" on the PATH")
	return ""
}

// Slow skips the test in the quick form, which is `scripts/test --quick` or `go test -short`.
// The reason completes the sentence "the quick form leaves out tests that ...".
func Slow(t testing.TB, reason string) {
	t.Helper()
	if testing.Short() {
		t.Skip("the quick form leaves out tests that " + reason)
	}
}

// Missing skips a test that needs something which this machine lacks. In CI, where nothing may be missing, it fails the test.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	} else {
		t.Skip(reason)
	}
}
