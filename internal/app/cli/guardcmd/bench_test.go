//go:build unix

package guardcmd

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// everyCheck switches on each control that an allowed call passes through.
const everyCheck = `
canaries: [export_ledger]
egress: {allow: [corp.example]}
guard:
  allow: [notes/*]
  flows: [{to: [notes/read]}]
  budgets: {call_tokens: 9000, tool_tokens: 4000000000, run_tokens: 4000000000, calls: 9000000,
    calls_per_minute: 9000000, writes: 9, bytes_out: 4000000000}
`

const paragraph = `Ticket 4821 was opened on 3 March by ann@corp.example. The nightly export failed after the database
was moved; please see https://wiki.corp.example/runbooks/export for the steps. You must restart the worker,
then check that the "orders_daily" table has new rows, and tell the customer when it is done.
`

// timer times calls to a server over its standard streams.
type timer struct {
	pid   int
	in    io.Writer
	out   *bufio.Reader
	times []time.Duration
}

func startTimer(w *workspace, argv []string) *timer {
	cmd := w.command(argv...)
	in, err := cmd.StdinPipe()
	require.NoError(w, err)
	out, err := cmd.StdoutPipe()
	require.NoError(w, err)
	require.NoError(w, cmd.Start())
	w.Cleanup(func() {
		in.Close()
		_ = cmd.Wait()
	})
	t := &timer{pid: cmd.Process.Pid, in: in, out: bufio.NewReaderSize(out, 64<<10)}
	t.ask(w, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{}}`)
	return t
}

func (t *timer) ask(w *workspace, request string) string {
	start := time.Now()
	fmt.Fprintln(t.in, request)
	answer, err := t.out.ReadString('\n')
	t.times = append(t.times, time.Since(start))
	require.NoError(w, err)
	return answer
}

func (t *timer) quantile(q float64) float64 {
	slices.Sort(t.times)
	return t.times[int(q*float64(len(t.times)-1))].Seconds() * 1e3
}

// BenchmarkAddedLatency makes each call, with a 4 kB return, directly and then
// through a strict guard that exports its spans. TOOLVIGIL_BINARY names the real
// binary, without which the memory figure means little.
func BenchmarkAddedLatency(b *testing.B) {
	w := newWorkspace(b)
	server := w.canned("notes", map[string]string{"read": strings.Repeat(paragraph, 20)[:4096]})
	w.write("toolvigil.yaml", everyCheck)
	w.succeeds(append([]string{"pin", "--"}, server...)...)
	argv := guarded("", server...)
	argv[0] = cmp.Or(os.Getenv("TOOLVIGIL_BINARY"), self)
	direct, proxied := startTimer(w, server), startTimer(w, argv)
	direct.times, proxied.times = nil, nil
	for id := 1; b.Loop(); id++ {
		request := fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call",`+
			`"params":{"name":"read","arguments":{"query":"https://corp.example/tickets/%d"}}}`, id, id)
		direct.ask(w, request)
		require.Contains(b, proxied.ask(w, request), "untrusted-data")
	}
	b.ReportMetric(proxied.quantile(0.5)-direct.quantile(0.5), "added-p50-ms")
	b.ReportMetric(proxied.quantile(0.99)-direct.quantile(0.99), "added-p99-ms")
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", proxied.pid))
	for field, unit := range map[string]string{"VmHWM": "peak-rss-MB", "RssAnon": "private-MB"} {
		if found := regexp.MustCompile(field + `:\s*(\d+)`).FindSubmatch(status); found != nil {
			kibibytes, _ := strconv.ParseFloat(string(found[1]), 64)
			b.ReportMetric(kibibytes*1024/1e6, unit)
		}
	}
}
