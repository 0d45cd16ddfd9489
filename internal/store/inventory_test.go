package store_test

import (
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/store"
)

func TestAPageOfAFloodedInventoryTakesLittleMemory(t *testing.T) {
	t.Parallel()
	opts := storetest.Options(t)
	opts.Settings = clickhouse.Settings{"max_memory_usage": 256 << 20, "max_threads": 2}
	s, err := store.Open(t.Context(), opts, store.Retention{})
	require.NoError(t, err)
	defer s.Close()
	minute := time.Now().Truncate(time.Minute)
	require.NoError(t, s.Conn().Exec(t.Context(), `INSERT INTO derived_tool_minutes (minute, agent, tool, invocations)
		SELECT ?, 'flooder', concat('tool_', toString(number)), number + 1 FROM numbers(500000) SETTINGS max_memory_usage = 0`, minute))

	tools, err := s.Inventory(t.Context(), store.InventoryQuery{From: minute, To: minute.Add(time.Minute), Offset: 1, Limit: 2})
	require.NoError(t, err)
	require.Len(t, tools, 2)
	assert.Equal(t, []string{"tool_499998", "tool_499997"}, []string{tools[0].Tool.Name, tools[1].Tool.Name})
	assert.EqualValues(t, 499999, tools[0].Invocations)
}
