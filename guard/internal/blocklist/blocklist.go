// Package blocklist keeps a guard's copy of the operator's blocks. It polls the Toolvigil server for them, and
// saves them on disk for when the server is unreachable.
package blocklist

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// leaveTime is how long Close may take to tell the server that this guard is leaving.
const leaveTime = time.Second

// Options configure a List.
type Options struct {
	API, Token, Agent string
	// Dir is where the list is kept. The default is the user's state folder.
	Dir string
	// Covers lists the guard's MCP servers, and says which of the given blocks match a tool of theirs.
	Covers func([]record.Block) blocking.Coverage
	// Log is told of each change, and of the first of a series of failures.
	Log func(format string, args ...any)
}

// A List is safe for concurrent use, and reading it never waits. A nil List has no blocks.
type List struct {
	client *apiclient.Client
	self   blocking.Guard
	covers func([]record.Block) blocking.Coverage
	log    func(format string, args ...any)
	file   file
	// blocks holds a slice that nobody changes.
	blocks atomic.Pointer[[]record.Block]
	// failing is set while the server gives no usable answer.
	failing atomic.Bool

	leave  func()
	cancel context.CancelFunc
	done   chan struct{}
}

// Open loads the blocks last saved on disk, and polls the server until Close.
func Open(o Options) (*List, error) {
	client, err := apiclient.New(o.API, o.Token, &http.Client{
		Timeout:       blocking.Grace - blocking.PollInterval,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	})
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // It only helps a person to find the guard.
	self := blocking.Guard{ID: rand.Text(), Agent: o.Agent, Host: host}
	l := &List{client: client, self: self, covers: o.Covers, log: o.Log, done: make(chan struct{})}
	l.file = fileFor(o.Dir, client.Base(), o.Agent)
	kept, err := l.file.load()
	if err != nil {
		l.log("starting with no blocks until the server answers: %v", err)
	}
	l.blocks.Store(&kept)
	leaving := make(chan struct{})
	ctx, cancel := context.WithCancel(context.Background())
	l.leave, l.cancel = sync.OnceFunc(func() { close(leaving) }), cancel
	go l.follow(ctx, leaving)
	return l, nil
}

// Standing returns the blocks that are in force, by this machine's clock.
func (l *List) Standing() (standing []record.Block) {
	if l == nil {
		return nil
	}
	now := time.Now()
	for _, b := range *l.blocks.Load() {
		if !b.Ended(now) {
			standing = append(standing, b)
		}
	}
	return standing
}

// Close tells the server not to wait for this guard. The blocks stay in force.
func (l *List) Close() {
	if l == nil {
		return
	}
	defer l.cancel()
	if l.leave(); l.failing.Load() {
		l.cancel()
	}
	defer time.AfterFunc(leaveTime, l.cancel).Stop()
	<-l.done
}

// follow polls the server one request at a time, so that no poll arrives after the final request with Leaving set.
func (l *List) follow(ctx context.Context, leaving <-chan struct{}) {
	defer close(l.done)
	tick := time.NewTicker(blocking.PollInterval)
	defer tick.Stop()
	for {
		if l.sync(ctx) {
			l.sync(ctx) // Confirm at once, since the operator who placed the block is waiting for that.
		}
		select {
		case <-tick.C:
		case <-leaving:
			// If this is lost, the guard shows as not answering for a while.
			_, _ = apiclient.SyncGuard.Call(ctx, l.client, apiclient.SyncRequest{Guard: l.self, Leaving: true})
			return
		}
	}
}

// sync fetches the blocks, and reports whether they have changed.
func (l *List) sync(ctx context.Context) bool {
	standing := l.Standing()
	request := apiclient.SyncRequest{Guard: l.self, Coverage: l.covers(standing), Enforcing: ids(standing)}
	answer, err := apiclient.SyncGuard.Call(ctx, l.client, request)
	if refusal, ok := errors.AsType[*apiclient.Error](err); ok && refusal.Status == http.StatusBadRequest {
		// The server may have rejected the coverage. Ask again without it, since its blocks must still be enforced.
		request.Coverage = blocking.Coverage{}
		answer, err = apiclient.SyncGuard.Call(ctx, l.client, request)
	}
	var blocks []record.Block
	if err == nil {
		blocks, err = usable(answer.Blocks)
	}
	if err != nil {
		if ctx.Err() == nil && !l.failing.Swap(true) {
			l.log("cannot fetch the blocks, so the last list stays in force: %v", err)
		}
		return false
	}
	if l.failing.Swap(false) {
		l.log("fetching the blocks again")
	}
	old := *l.blocks.Load()
	if old == nil {
		// The first list takes effect before it is saved, or an early call could pass while the disk is slow.
		l.blocks.Store(new(slices.Clone(blocks)))
	}
	// Later lists are saved before they take effect, so that a block which was confirmed still holds after kill -9.
	if err := l.file.save(blocks); err != nil {
		l.log("the blocks will not outlive this guard: %v", err)
	}
	for i, b := range blocks {
		if now := time.Now(); b.Ended(now) {
			// The server still lists the block, so this machine's clock is ahead. Keep the block until the next answer is due.
			blocks[i].Until, blocks[i].LiftedAt = new(now.Add(blocking.Grace)), nil
		}
	}
	l.blocks.Store(&blocks)
	placed, lifted := Missing(blocks, old), Missing(old, blocks)
	for _, b := range placed {
		l.log("%s placed block %s on %s: %s", b.By, b.ID, b.Target, b.Reason)
	}
	for _, b := range lifted {
		l.log("block %s on %s is over", b.ID, b.Target)
	}
	return len(placed)+len(lifted) > 0
}

// plainID matches a block's id. The id is shown to the model, so it must leave no room for a message.
var plainID = regexp.MustCompile(`^[a-z0-9]{1,32}$`)

// usable returns an error for a nil list or a malformed id. It drops blocks of a kind that this version does not
// know, so the guard never confirms them.
func usable(blocks []record.Block) ([]record.Block, error) {
	if blocks == nil || slices.ContainsFunc(blocks, func(b record.Block) bool { return !plainID.MatchString(b.ID) }) {
		return nil, errors.New("that is not a list of blocks")
	}
	return slices.DeleteFunc(blocks, func(b record.Block) bool { return blocking.Check(b.Target) != nil }), nil
}

// Missing returns the blocks that are not among the others.
func Missing(blocks, others []record.Block) []record.Block {
	known := make(map[string]bool, len(others))
	for _, b := range others {
		known[b.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(blocks), func(b record.Block) bool { return known[b.ID] })
}

func ids(blocks []record.Block) (ids []string) {
	for _, b := range blocks {
		ids = append(ids, b.ID)
	}
	return ids
}
