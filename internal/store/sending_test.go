package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

func TestSQLAgreesWithGoOnWhereACallWent(t *testing.T) {
	s, ctx := storetest.New(t), t.Context()
	row := store.TaskRow{Version: s.NextVersion(), Since: noon, Reach: noon}
	row.Task = record.Task{FirstSeen: noon, Start: noon, End: noon, Closed: noon}
	calls := map[string]*record.Call{}
	for can := range 2 * record.Destructive {
		for _, named := range [][]string{nil, {"b.example", "ann@firm.example"}} {
			for _, reached := range [][]string{nil, {"b.example", "a.example"}} {
				c := record.Call{Start: noon, End: noon, Reached: reached, Report: record.Report{Capabilities: can, Destinations: named}}
				c.Tool.Name = fmt.Sprint(can, named, reached)
				row.Calls, calls[c.Tool.Name] = append(row.Calls, c), &c
			}
		}
	}
	require.NoError(t, s.WriteTasks(ctx, []*store.TaskRow{&row}))

	// A call that the view leaves out joins to an empty name.
	rows, err := s.Conn().Query(ctx, `SELECT name, may_send, sends, sent_to, o.tool != '', o.destinations FROM (
		SELECT toString(c_tool) AS name, toBool(`+store.Statement("may_send", nil)+`) AS may_send,
			toBool(`+store.Statement("sends", nil)+`) AS sends, `+store.Statement("sent_to", nil)+` AS sent_to
		FROM derived_tasks
		ARRAY JOIN calls.tool AS c_tool, calls.capabilities AS c_can, calls.destinations AS c_named, calls.reached AS c_reached
		) AS t LEFT JOIN outbound_calls AS o ON o.tool = name`)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var name string
		var maySend, sends, inView bool
		var sentTo, viewed []string
		require.NoError(t, rows.Scan(&name, &maySend, &sends, &sentTo, &inView, &viewed))
		c := calls[name]
		delete(calls, name)
		assert.Equal(t, []bool{c.Capabilities.MaySend(), c.Sends(), c.Sends()}, []bool{maySend, sends, inView}, name)
		assert.ElementsMatch(t, c.SentTo(), sentTo, name)
		assert.ElementsMatch(t, c.SentTo(), viewed, name)
		assert.True(t, slices.IsSorted(c.SentTo()), name)
	}
	require.NoError(t, rows.Err())
	assert.Empty(t, calls)
}
