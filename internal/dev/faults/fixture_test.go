package faults

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

var regenerate = flag.Bool("regenerate", false, "make "+fixture+" afresh")

// fixture is a data folder of the current schema. Those of releases lie beside it.
const fixture = "testdata/folder.tar.gz"

func TestEarlierFoldersOpenWhole(t *testing.T) {
	t.Parallel()
	if *regenerate {
		require.NoError(t, os.MkdirAll(filepath.Dir(fixture), 0o755))
		backUp(t, fixture)
	}
	archives, err := filepath.Glob("testdata/*.tar.gz")
	require.NoError(t, err)
	require.Contains(t, archives, fixture)
	for _, archive := range archives {
		t.Run(filepath.Base(archive), func(t *testing.T) { restore(t, archive) })
	}
}
