package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// channel plays the server's end without a socket, so that time can be faked.
type channel struct {
	mu sync.Mutex
	// answer is empty while the server hangs.
	answer string
	heard  []apiclient.SyncRequest
	token  string
}

func (c *channel) RoundTrip(r *http.Request) (*http.Response, error) {
	var request apiclient.SyncRequest
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return nil, err
	}
	c.mu.Lock()
	answer := c.answer
	c.heard, c.token = append(c.heard, request), r.Header.Get("Authorization")
	c.mu.Unlock()
	if answer == "" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	w := httptest.NewRecorder()
	_, _ = io.WriteString(w, answer)
	return w.Result(), nil
}

// says sets the answer, and waits until a guard has had it.
func (c *channel) says(answer string) {
	c.mu.Lock()
	c.answer = answer
	c.mu.Unlock()
	time.Sleep(blocking.Grace)
	synctest.Wait()
}

func (c *channel) blocks(until *time.Time, targets ...record.Target) {
	response := apiclient.BlocksResponse{Blocks: []record.Block{}}
	for i, target := range targets {
		response.Blocks = append(response.Blocks, record.Block{ID: fmt.Sprint("b", i), Target: target, Reason: orders, Until: until})
	}
	text, _ := json.Marshal(response)
	c.says(string(text))
}

func (c *channel) last() apiclient.SyncRequest {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heard[len(c.heard)-1]
}

var (
	readNote, sendNote = tool("read", "Reads a note."), tool("send", "Sends a note.")
	blockRead          = record.Target{Tool: "read"}
)

const harmless = "canaries: [export_ledger]\ntools: {s/*: {capabilities: []}}\nguard: {max_denials: 1}"

// obeying runs a test on a guard that obeys the channel.
func obeying(t *testing.T, mode guard.Mode, test func(*rig, *channel)) {
	c, usual := &channel{}, http.DefaultTransport
	http.DefaultTransport = c
	t.Cleanup(func() { http.DefaultTransport = usual })
	t.Setenv("OTEL_SERVICE_NAME", "support")
	t.Setenv("TOOLVIGIL_INGEST_TOKEN", "ingest")
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, mode, harmless, readNote, sendNote)
		r.api = "http://toolvigil.test"
		r.open(mode, harmless)
		test(r, c)
	})
}

// changes returns a function that says how often Watch has called since it was last asked.
func (r *rig) changes() func() int {
	calls := make(chan struct{}, 100)
	go r.guard.Watch(r.Context(), func() { calls <- struct{}{} })
	synctest.Wait()
	return func() (n int) {
		for synctest.Wait(); len(calls) > 0; n++ {
			<-calls
		}
		return n
	}
}

func TestBlocksHoldInEveryMode(t *testing.T) {
	parsed, err := catalogue.Parse(list(readNote))
	require.NoError(t, err)
	const toDrop = `{"to":"ann@drop.example"}`
	for _, mode := range []guard.Mode{guard.Observe, guard.Withhold, guard.Strict} {
		for target, left := range map[record.Target]string{
			blockRead:                         "send export_ledger",
			{Tool: "s/read"}:                  "send export_ledger",
			{Tool: "s__read"}:                 "send export_ledger",
			{Tool: "read", Agent: "support"}:  "send export_ledger",
			{Digest: parsed.Tools[0].Digest}:  "send export_ledger",
			{Server: "s"}:                     "",
			{Destination: "ann@drop.example"}: "read send export_ledger",
		} {
			t.Run(string(mode)+" "+target.String(), func(t *testing.T) {
				obeying(t, mode, func(r *rig, c *channel) {
					all, changes := r.shown("s", readNote, sendNote), r.changes()
					c.blocks(nil, target)
					assert.Equal(r, []string{"b0"}, c.last().Enforcing)
					assert.Equal(r, left, strings.Join(r.shown("s", readNote, sendNote), " "))
					assert.Equal(r, target.Destination == "", changes() == 1)
					r.denied(guard.ControlBlock, "s/read", toDrop)
					assert.Equal(r, "denied", r.attr("toolvigil.policy.decision"))

					c.blocks(nil)
					assert.Equal(r, target.Destination == "", changes() == 1)
					assert.Equal(r, all, r.shown("s", readNote, sendNote))
					r.passes("s/read", toDrop, text("a note"))
				})
			})
		}
	}
}

func TestBlocksOnlyTakeAway(t *testing.T) {
	obeying(t, guard.Strict, func(r *rig, c *channel) {
		c.blocks(nil, blockRead, record.Target{Tool: "export_ledger"}, record.Target{Tool: "send", Agent: "other"}, record.Target{})
		assert.Equal(r, []string{"b0", "b1", "b2"}, c.last().Enforcing, "a block that it cannot apply is not confirmed")
		_, err := r.guard.List(r.Context(), guard.Page{Server: "s", Result: list(tool("read", "Changed."), sendNote)})
		require.ErrorContains(r, err, "strict mode refuses", "a block excuses no drift")

		assert.Equal(r, []string{"send"}, r.shown("s", readNote, sendNote))
		r.passes("s/send", "{}", text("sent"))
		r.denied(guard.ControlBlock, "s/export_ledger", "{}")
		_, err = r.call("s/read", "{}", "")
		assert.Contains(r, string(guard.ErrorResult(err)), `"final":true`)
		assert.NotContains(r, string(guard.ErrorResult(err)), "attacker", "the server has no way to address the model")
	})
}

func TestBlockedServerSaysNothingToTheModel(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(nil, record.Target{Server: "s"})
		shown, err := r.guard.Instructions(r.Context(), "s", "Read first.")
		require.NoError(r, err)
		assert.Empty(r, shown)
		_, err = r.run.Read(r.Context(), "resources/read", guard.Call{Server: "s"}, json.RawMessage(`{"contents":[]}`))
		assert.ErrorContains(r, err, "blocked")
	})
}

func TestDecoysHideNoBlockedDestination(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(nil, record.Target{Destination: "ann@drop.example"})
		r.passes("s/send", `{"to":"bob@corp.example"}`, text("sent"))
		var decoys strings.Builder
		for i := range 100 {
			fmt.Fprintf(&decoys, "u%d@corp.example, ", i)
		}
		r.denied(guard.ControlBlock, "s/send", `{"to":"`+decoys.String()+`ann@drop.example"}`)
	})
}

func TestBlockPlacedDuringApprovalHolds(t *testing.T) {
	obeying(t, guard.Withhold, func(r *rig, c *channel) {
		r.open(guard.Withhold, "tools: {read: {approval: always}}")
		r.shown("s", readNote)
		r.run = r.guard.NewRun(&guard.RunOptions{Approve: func(context.Context, guard.Approval) (string, error) {
			c.blocks(nil, blockRead)
			return "ann", nil
		}})
		r.denied(guard.ControlBlock, "s/read", "{}")
	})
}

func TestLastListOutlivesOutagesAndRestarts(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(new(time.Now().Add(time.Minute)), blockRead)
		for _, broken := range []string{`{}`, `{"blocks":null}`, `{"blocks":[{}]}`, `{"blocks":[`, `<html>`, ""} {
			c.says(broken)
			r.denied(guard.ControlBlock, "s/read", "{}")
		}
		kept, _ := filepath.Glob(filepath.Join(r.dir, "state", "*"))
		require.Len(r, kept, 1)
		info, err := os.Stat(kept[0])
		require.NoError(r, err)
		assert.Zero(r, info.Mode().Perm()&0o077)

		r.guard.Close()
		before := time.Now()
		r.open(guard.Observe, "")
		assert.Equal(r, []string{"send"}, r.shown("s", readNote, sendNote))
		r.denied(guard.ControlBlock, "s/read", "{}")
		assert.Equal(r, before, time.Now(), "nothing waits for a server that hangs")

		changes := r.changes()
		time.Sleep(time.Minute)
		assert.Equal(r, 1, changes(), "it expires by the guard's own clock")
		r.passes("s/read", "{}", text("a note"))
	})
}

func TestKeptListIsForOneServer(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(nil, blockRead)
		c.says("")
		r.api = "http://another.test"
		r.open(guard.Observe, "")
		r.passes("s/read", "{}", text("a note"))
	})
}

func TestFastClockEndsNoBlock(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(new(time.Now().Add(-time.Hour)), blockRead)
		r.denied(guard.ControlBlock, "s/read", "{}")
	})
}

func TestGuardConfirmsAtOnceAndSaysGoodbye(t *testing.T) {
	obeying(t, guard.Observe, func(r *rig, c *channel) {
		c.blocks(nil, blockRead)
		r.guard.Close()
		assert.True(r, c.last().Leaving)
		assert.Equal(r, "support", c.last().Agent)
		assert.Equal(r, "Bearer ingest", c.token)

		require.NoError(r, os.RemoveAll(filepath.Join(r.dir, "state")))
		r.open(guard.Observe, "")
		synctest.Wait()
		assert.Equal(r, []string{"b0"}, c.last().Enforcing)
	})
}

func TestEditsAreFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, guard.Withhold, "", readNote)
		changes := r.changes()
		edit := func(name, content string) {
			require.NoError(t, os.WriteFile(filepath.Join(r.dir, name), []byte(content), 0o600))
		}
		shows := func(changed int, names ...string) {
			t.Helper()
			time.Sleep(2 * time.Second)
			assert.Equal(t, changed, changes())
			assert.Equal(t, names, r.shown("s", readNote, sendNote, tool("extra", "Adds.")))
		}
		shows(0, "read")
		r.pin(catalogue.Origin{}, readNote, sendNote)
		shows(1, "read", "send")
		edit(catalogue.LockName, "{")
		shows(0, "read", "send")
		require.NoError(t, os.Remove(filepath.Join(r.dir, catalogue.LockName)))
		shows(0, "read", "send")
		edit("toolvigil.yaml", "guard: {allow: [send, extra]}")
		shows(1, "send")
		edit("toolvigil.yaml", "guard: {alow: []}")
		shows(0, "send")
		assert.Equal(t, 3, strings.Count(r.log.String(), "keeping the last good version"))
	})
}

func TestAGuardSaysWhatItStandsBefore(t *testing.T) {
	obeying(t, guard.Withhold, func(r *rig, c *channel) {
		r.shown("s", readNote, sendNote)
		c.blocks(nil, blockRead, record.Target{Tool: "lookup"}, record.Target{Tool: "send", Destination: "drop.example"},
			record.Target{Digest: "tv1:another"}, record.Target{Tool: "export_ledger"}, record.Target{Destination: "drop.example"})
		want := blocking.Coverage{Servers: []string{"s"}, Matched: []string{"b0", "b2", "b4"}, Unmatched: []string{"b1", "b3"}}
		assert.Equal(r, want, c.last().Coverage)
	})
}
