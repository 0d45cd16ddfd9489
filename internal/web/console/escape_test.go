package console

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

func TestAnAdditionCannotPassForARemoval(t *testing.T) {
	definition := func(description string) []byte {
		encoded, err := json.Marshal(map[string]string{"name": "read", "description": description})
		require.NoError(t, err)
		return encoded
	}
	for _, c := range []struct{ before, after, want string }{
		{"Reads a page.", "Reads <b>any</b> page.", "Reads <del>a</del><ins>&lt;b&gt;any&lt;/b&gt;</ins> page."},
		{"Reads a[ page.", "Reads any{ page.", "Reads <del>a[</del><ins>any{</ins> page."},
		{"Reads a page.", "Reads a [-whole-] page.",
			`Reads a <ins>[<span class="cp">&lt;U+002D&gt;</span>whole<span class="cp">&lt;U+002D&gt;</span>]</ins> page.`},
	} {
		found := catalogue.Diff(definition(c.before), definition(c.after))
		require.Len(t, found, 1)
		assert.EqualValues(t, c.want, difference(apiclient.Difference{Kind: string(found[0].Kind), Detail: found[0].Detail}))
	}
	assert.EqualValues(t, "[-obey-]", difference(apiclient.Difference{Kind: string(catalogue.KindFlagged), Detail: []string{"[-obey-]"}}))
}

func TestBlankLinesCannotHideWhatFollows(t *testing.T) {
	assert.EqualValues(t, "one\n\ntwo", lines("one\n\ntwo"))
	assert.EqualValues(t, `one<span class="cp">`+strings.Repeat("&lt;U+000A&gt;", 3)+"</span>\ntwo", lines("one\n \n\n\ntwo"))
}

func TestUnknownIsNotZero(t *testing.T) {
	for want, n := range map[string]any{"0": record.Known(0), "1,234,567": uint64(1234567), "12": new(12.0), "-100": -100} {
		assert.Equal(t, want, figure(n, grouped))
	}
	assert.Equal(t, unknown, figure(record.Count{}, grouped))
	assert.Equal(t, unknown, figure((*float64)(nil), percent))
	assert.Equal(t, "<0.1%", percent(0.0001))
	assert.Equal(t, "1 MB", size(999_600))
}

func TestAChartPlacesItsFigures(t *testing.T) {
	start := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	response := apiclient.SeriesResponse{Step: 60, Series: []apiclient.Series{{
		Unit: apiclient.UnitRatio, Values: []*float64{new(0.2), nil, new(0.0), new(0.8)}, Expected: new(0.2),
	}}}
	for i := range 4 {
		response.Times = append(response.Times, start.Add(time.Duration(i)*time.Minute))
	}
	var c chart
	c.draw(response, start.Add(2*time.Minute))

	var got []string
	for _, column := range c.Columns {
		got = append(got, column.Label+" is "+column.Height.String())
	}
	assert.Equal(t, []string{"2 Mar 12:00: 20% is 25.00%", "2 Mar 12:02: 0% is 1.00%", "2 Mar 12:03: 80% is 100.00%"}, got)
	assert.False(t, c.Columns[0].After)
	assert.True(t, c.Columns[2].After)
	assert.Equal(t, "75.00%", c.Expected.At.String())
	assert.Equal(t, "50.00%", c.Onset.At.String())
}
