package acceptance

import (
	"context"
	"database/sql"
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/grafana/grafana-plugin-sdk-go/backend"
	"github.com/grafana/grafana-plugin-sdk-go/data"
	"github.com/grafana/grafana-plugin-sdk-go/data/sqlutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/dashboards"
	"github.com/toolvigil/toolvigil/dashboards/internal/clicksql"
	"github.com/toolvigil/toolvigil/dashboards/internal/query"
)

// sqlSource does what the official ClickHouse data source does, with the same
// driver and the same macro expander.
type sqlSource struct{ db *sql.DB }

// connectSQL logs in as the provisioned data source would.
func connectSQL(t *testing.T, addr string) sqlSource {
	text, err := dashboards.Provisioning.ReadFile("provisioning/clickhouse/datasources/toolvigil-clickhouse.yaml")
	require.NoError(t, err)
	var file struct {
		Datasources []struct {
			Settings map[string]string `yaml:"jsonData"`
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))
	settings := file.Datasources[0].Settings
	require.Equal(t, "http", settings["protocol"])
	db := clickhouse.OpenDB(&clickhouse.Options{
		Addr: []string{addr}, Protocol: clickhouse.HTTP, Compression: &clickhouse.Compression{Method: clickhouse.CompressionGZIP},
		Auth: clickhouse.Auth{Database: settings["defaultDatabase"], Username: settings["username"], Password: readerPassword},
	})
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return sqlSource{db}
}

var (
	conditionalAll = regexp.MustCompile(`\$__conditionalAll\((.*?), \$(\w+)\)`)
	encoded        = regexp.MustCompile(`\$\{(\w+):percentencode\}`)
)

func macro(expand func(q *sqlutil.Query, column string) string) sqlutil.MacroFunc {
	return func(q *sqlutil.Query, arguments []string) (string, error) {
		return expand(q, strings.Join(arguments, ",")), nil
	}
}

func seconds(t time.Time) string { return fmt.Sprintf("toDateTime(%d)", t.Unix()) }
func millis(t time.Time) string  { return fmt.Sprintf("fromUnixTimestamp64Milli(%d)", t.UnixMilli()) }

func between(literal func(time.Time) string) sqlutil.MacroFunc {
	return macro(func(q *sqlutil.Query, c string) string {
		return c + " >= " + literal(q.TimeRange.From) + " AND " + c + " <= " + literal(q.TimeRange.To)
	})
}

var macros = sqlutil.Macros{
	"fromTime":      macro(func(q *sqlutil.Query, _ string) string { return seconds(q.TimeRange.From) }),
	"toTime":        macro(func(q *sqlutil.Query, _ string) string { return seconds(q.TimeRange.To) }),
	"fromTime_ms":   macro(func(q *sqlutil.Query, _ string) string { return millis(q.TimeRange.From) }),
	"toTime_ms":     macro(func(q *sqlutil.Query, _ string) string { return millis(q.TimeRange.To) }),
	"interval_s":    macro(func(q *sqlutil.Query, _ string) string { return fmt.Sprint(q.Interval.Seconds()) }),
	"timeFilter":    between(seconds),
	"timeFilter_ms": between(millis),
	"timeInterval": macro(func(q *sqlutil.Query, c string) string {
		return fmt.Sprintf("toStartOfInterval(toDateTime(%s), INTERVAL %.0f second)", c, q.Interval.Seconds())
	}),
}

func (s sqlSource) query(t *testing.T, q target, v values, period backend.TimeRange) data.Frames {
	t.Helper()
	value := func(name string) any {
		require.Contains(t, v, name, "no such variable")
		return v[name]
	}
	text := conditionalAll.ReplaceAllStringFunc(q["rawSql"].(string), func(call string) string {
		parts := conditionalAll.FindStringSubmatch(call)
		if chosen := strings.Join(listOf(value(parts[2])), ","); chosen == "" || chosen == all {
			return "1=1"
		}
		return parts[1]
	})
	text = encoded.ReplaceAllStringFunc(text, func(use string) string { return percentEncode(value(encoded.FindStringSubmatch(use)[1])) })
	text, err := sqlutil.Interpolate(&sqlutil.Query{RawSQL: text, TimeRange: period, Interval: step}, macros)
	require.NoError(t, err)
	require.NotContains(t, text, "$", "a variable or macro that this test does not know")

	frame := s.run(t, text)
	if fmt.Sprint(q["format"]) != "0" {
		return data.Frames{frame}
	}
	if frame.Rows() == 0 {
		return nil
	}
	if frame.TimeSeriesSchema().Type == data.TimeSeriesTypeLong {
		frame, err = data.LongToWide(frame, &data.FillMissing{Mode: data.FillModeNull})
		require.NoError(t, err)
	}
	return data.Frames{frame}
}

// run admits only times, strings and numbers, which every version of the data source converts.
func (s sqlSource) run(t *testing.T, text string) *data.Frame {
	t.Helper()
	// With a deadline the driver sets max_execution_time, which the reader must be allowed to do.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	result, err := s.db.QueryContext(ctx, text)
	require.NoError(t, err, text)
	defer result.Close()
	columns, err := result.ColumnTypes()
	require.NoError(t, err)
	frame, cells := data.NewFrame("A"), make([]any, len(columns))
	for i, c := range columns {
		kind := data.FieldTypeNullableFloat64
		switch name := c.DatabaseTypeName(); {
		case strings.HasPrefix(name, "DateTime"):
			kind = data.FieldTypeTime
		case name == "String" || name == "LowCardinality(String)":
			kind = data.FieldTypeString
		default:
			require.Regexp(t, `^(Nullable\()?(U?Int|Float)\d+\)?$`, name, c.Name())
		}
		field := data.NewFieldFromFieldType(kind, 1)
		field.Name, cells[i] = c.Name(), reflect.New(reflect.TypeOf(field.At(0))).Interface()
		field.Delete(0)
		frame.Fields = append(frame.Fields, field)
	}
	for result.Next() {
		require.NoError(t, result.Scan(cells...))
		for i, cell := range cells {
			frame.Fields[i].Append(reflect.ValueOf(cell).Elem().Interface())
		}
	}
	require.NoError(t, result.Err(), text)
	return frame
}

func testReader(t *testing.T, s sqlSource) {
	t.Run("cannot write", func(t *testing.T) {
		_, err := s.db.ExecContext(t.Context(), "TRUNCATE TABLE derived_alerts")
		assert.ErrorContains(t, err, "reader")
	})

	t.Run("SQL spells characters as Go does", func(t *testing.T) {
		statement, err := clicksql.For(query.Query{Kind: query.Alerts})
		require.NoError(t, err)
		functions, _, _ := strings.Cut(statement, "\nSELECT")
		const characters = `SELECT toFloat64(number) AS n,
			spell(concat('a', convertCharset(unhex(leftPad(hex(number), 8, '0')), 'UTF-32BE', 'UTF-8'))) AS spelt
			FROM (SELECT arrayJoin(arrayConcat(range(0xD800), range(0xF900, 0x10000), range(0x1F300, 0x1F600), range(0xE0000, 0xE0200))) AS number)`
		spelt := rowsOf(data.Frames{s.run(t, functions+"\n"+characters)})
		require.Greater(t, len(spelt), 50_000)
		for _, r := range spelt {
			// The engine may know a later Unicode than Go does.
			if c := rune(r["n"].(float64)); unicode.In(c, unicode.L, unicode.M, unicode.N, unicode.P, unicode.S, unicode.Z, unicode.Cc, unicode.Cf) {
				require.Equal(t, query.Escape("a"+string(c)), r["spelt"], "%U", c)
			}
		}
	})
}
