package safetext

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBound(t *testing.T) {
	assert.Equal(t, "a\uFFFDb", Bound("a\xffb", 16))
	long := strings.Repeat("é", 100)
	for limit := 16; limit < 20; limit++ {
		a, b := Bound(long+"a", limit), Bound(long+"b", limit)
		assert.True(t, utf8.ValidString(a) && len(a) <= limit, a)
		assert.NotEqual(t, a, b)
		assert.Equal(t, a, Bound(a, limit), "a second collector changes nothing")
	}
}

const hidden = "a\x1b[2J\n\u009b\u200b\u202e\u00a0\u3164\ufe0f\U000e0041 é漢"

func TestVisible(t *testing.T) {
	assert.Equal(t, "a<U+001B>[2J<U+000A><U+009B><U+200B><U+202E><U+00A0><U+3164><U+FE0F><U+E0041> é漢", Visible(hidden))
}

func TestVisibleJSONMeansTheSame(t *testing.T) {
	encoded, err := json.Marshal(hidden)
	require.NoError(t, err)
	visible := VisibleJSON(encoded)
	assert.False(t, strings.ContainsFunc(string(visible), Invisible))
	var decoded string
	require.NoError(t, json.Unmarshal(visible, &decoded))
	assert.Equal(t, hidden, decoded)
}
