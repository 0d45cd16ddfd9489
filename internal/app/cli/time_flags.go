package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// duration is a flag in the syntax of time.ParseDuration, plus the units d (days) and w (weeks).
type duration time.Duration

var daysAndWeeks = regexp.MustCompile(`[0-9.]+[dw]`)

func (d *duration) String() string { return time.Duration(*d).String() }
func (d *duration) Type() string   { return "duration" }

func (d *duration) Set(text string) error {
	inHours := daysAndWeeks.ReplaceAllStringFunc(strings.ReplaceAll(text, " ", ""), func(part string) string {
		n, err := strconv.ParseFloat(part[:len(part)-1], 64)
		if err != nil {
			return part
		}
		if strings.HasSuffix(part, "w") {
			n *= 7
		}
		return fmt.Sprintf("%fh", n*24)
	})
	parsed, err := time.ParseDuration(inHours)
	if err != nil || parsed <= 0 {
		return errors.New("use a duration such as 90m, 2h or 7d")
	}
	*d = duration(parsed)
	return nil
}

// parseTime reads a time as people type it. Without a zone it is UTC, like
// every time that Toolvigil prints.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	today := now.UTC().Truncate(24 * time.Hour)
	if t, ok := map[string]time.Time{"now": now, "today": today, "yesterday": today.AddDate(0, 0, -1)}[strings.ToLower(text)]; ok {
		return t, nil
	}
	var ago duration
	if ago.Set(strings.TrimPrefix(strings.TrimSuffix(text, "ago"), "-")) == nil {
		return now.Add(-time.Duration(ago)), nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1)); err == nil {
			return t, nil
		}
	}
	return time.Time{}, errors.New("use a time such as 2h (ago), 2026-09-22, '2026-09-22 14:07' (UTC) or RFC 3339")
}

// timeFlag is a flag that takes any time that parseTime reads.
type timeFlag struct{ *time.Time }

func (m timeFlag) Type() string { return "time" }

func (m timeFlag) String() string {
	if m.Time == nil || m.IsZero() {
		return ""
	}
	return stamp(*m.Time)
}

func (m timeFlag) Set(text string) (err error) {
	*m.Time, err = parseTime(text, time.Now())
	return err
}

func rangeFlags(cmd *cobra.Command, r *apiclient.Range) {
	cmd.Flags().Var(timeFlag{&r.From}, "since", "from this time: 2h (ago), a date, or RFC 3339; UTC unless it says otherwise")
	cmd.Flags().Var(timeFlag{&r.To}, "until", "up to this time")
}
