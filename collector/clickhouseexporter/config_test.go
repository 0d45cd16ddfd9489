package clickhouseexporter

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/confmap"
)

func TestAQueueInMemoryAcknowledgesOnlyWhatIsStored(t *testing.T) {
	for _, c := range []struct {
		given map[string]any
		waits bool
	}{
		{nil, true},
		{map[string]any{"sending_queue::num_consumers": 1}, true},
		{map[string]any{"sending_queue::wait_for_result": false}, false},
		{map[string]any{"sending_queue::storage": "toolvigil_queue"}, false},
	} {
		config := defaultConfig().(*Config)
		require.NoError(t, confmap.NewFromStringMap(c.given).Unmarshal(config))
		require.Equal(t, c.waits, config.Queue.Get().WaitForResult, c.given)
	}
}
