package cli

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 9, 22, 14, 7, 30, 0, time.UTC)
	for typed, want := range map[string]string{
		"2h": "2026-09-22 12:07:30Z", "-2h": "2026-09-22 12:07:30Z", "1d 2h ago": "2026-09-21 12:07:30Z", "1.5w": "2026-09-12 02:07:30Z",
		"now": "2026-09-22 14:07:30Z", "Yesterday": "2026-09-21 00:00:00Z", "2026-09-01": "2026-09-01 00:00:00Z",
		"2026-09-01 10:30": "2026-09-01 10:30:00Z", "2026-09-01T10:30:00+02:00": "2026-09-01 08:30:00Z",
		"2026-09-01 10:30:15Z": "2026-09-01 10:30:15Z",
	} {
		got, err := parseTime(typed, now)
		assert.NoError(t, err, typed)
		assert.Equal(t, want, stamp(got), typed)
	}
	for _, ambiguous := range []string{"", "2", "01/02/2026", "soon", "2026-13-01"} {
		_, err := parseTime(ambiguous, now)
		assert.Error(t, err, ambiguous)
	}
}
