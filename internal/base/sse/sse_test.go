package sse

import (
	"bufio"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestEventsAreWholeAndOnlyCompleteOnesAdvanceTheStream(t *testing.T) {
	const text = "\ufeffevent: endpoint\ndata: /post\n\n: comment\n\nid: 7\r\nretry: 20\r\ndata:a\r\ndata: b\r\n\r\nid: 8\ndata: cut"
	var s Stream
	var got []Event
	for event, err := range s.Events(iotest.OneByteReader(strings.NewReader(text)), 100) {
		require.NoError(t, err)
		got = append(got, event)
	}
	require.Equal(t, []Event{{"endpoint", []byte("/post"), false}, {"", []byte("a\nb"), false}, {"", []byte("cut"), true}}, got)
	require.Equal(t, Stream{LastID: "7", Retry: 20 * time.Millisecond}, s)
}

func TestTheLimitCoversOneLongLineAndManyShortOnes(t *testing.T) {
	for _, text := range []string{"data: " + strings.Repeat("x", 101) + "\n\n", strings.Repeat("data: x\n", 51) + "\n"} {
		var errs []error
		for _, err := range new(Stream).Events(strings.NewReader(text), 100) {
			errs = append(errs, err)
		}
		require.Equal(t, []error{bufio.ErrTooLong}, errs)
	}
}
