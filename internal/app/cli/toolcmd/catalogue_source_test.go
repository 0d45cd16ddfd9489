package toolcmd

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

func TestSavedListsInTheEncodingsOfWindows(t *testing.T) {
	sh, text := newShell(t), list(tool("café", "Order a coffee."), poisoned)+"\r\n"
	want := sh.stdout(exitFindings, "scan", "tools", "--format", "json", sh.write("tools.json", text))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{"\ufeff" + text, wide} {
		require.Equal(t, want, sh.stdout(exitFindings, "scan", "tools", "--format", "json", sh.write("tools.json", saved)))
	}
}

func TestASavedListIsBounded(t *testing.T) {
	sh := newShell(t)
	sh.stdin = strings.Repeat(" ", catalogue.MaxBytes) + list(add)
	sh.fails("larger than the limit", "scan", "tools", "-")
}
