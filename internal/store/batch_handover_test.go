package store

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPacksThatNobodyTakesDoNotFillTheHandoverForGood(t *testing.T) {
	var h handover
	h.expect()
	require.True(t, h.offer(t.Context(), 1, [][]byte{make([]byte, handoverBytes)}))
	small := [][]byte{{1}}
	require.False(t, h.offer(t.Context(), 2, small))

	left := h.packs[1]
	left.offered = left.offered.Add(-2 * handoverLife)
	h.packs[1] = left
	assert.True(t, h.offer(t.Context(), 3, small))
	assert.Nil(t, h.take(1))
	assert.Equal(t, small, h.take(3))
	assert.Zero(t, h.bytes)
}
