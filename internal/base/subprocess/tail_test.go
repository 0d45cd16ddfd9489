package subprocess

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATailKeepsTheEnd(t *testing.T) {
	tail := Tail{Limit: 4}
	for _, step := range []struct{ write, want string }{{"ab", "ab"}, {"cde", "bcde"}, {"", "bcde"}, {"0123456789", "6789"}} {
		n, err := io.WriteString(&tail, step.write)
		require.NoError(t, err)
		assert.Equal(t, len(step.write), n)
		assert.Equal(t, step.want, tail.String())
	}
}
