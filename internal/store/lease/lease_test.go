package lease

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/dev/storetest"
	"github.com/toolvigil/toolvigil/internal/dev/testenv"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

func TestMain(m *testing.M) { storetest.Main(m) }

// site is one database, and the true time, which the test moves.
type site struct {
	*testing.T
	client *clickhouse.Options
	now    time.Time
}

func newSite(t *testing.T) *site {
	return &site{T: t, client: storetest.Options(t), now: time.Now().Round(0)}
}

// process is a detector with connections and a clock of its own.
type process struct {
	*Lease
	site    *site
	network *testenv.Relay
	skew    time.Duration
	// stall, if set, is called wherever the process reads its clock.
	stall func()
}

func (s *site) start(home string) *process {
	p := &process{site: s, network: testenv.NewRelay(s, s.client.DialContext, nil)}
	own, err := store.Open(s.Context(), &clickhouse.Options{Addr: []string{p.network.Addr}, Auth: s.client.Auth}, store.Retention{})
	require.NoError(s, err)
	p.Lease, err = New(own, Options{Home: home, URL: "http://" + home, Now: func() time.Time {
		now := s.now.Add(p.skew)
		if p.stall != nil {
			p.stall()
		}
		return now
	}})
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, errors.Join(p.table.Close(), own.Close())) })
	return p
}

// after moves the time on, and gives each of the processes a round.
func (s *site) after(d time.Duration, running ...*process) {
	s.now = s.now.Add(d)
	for _, p := range running {
		require.NoError(s, p.round(s.Context()))
	}
}

func (p *process) leads() bool { return p.tenure != nil && p.tenure.Held() == nil }

func save(t *Tenure, value string) error {
	return t.Store.SaveState(context.Background(), "test", value)
}

func (p *process) saved() (value string) {
	_, err := p.store.State(p.site.Context(), "test", &value)
	require.NoError(p.site, err)
	return value
}

func TestAStandbyWaitsForSilenceWhateverTheClocksSay(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	a.skew, b.skew = -24*time.Hour, 24*time.Hour
	for range 2 * expiry / beatEvery {
		s.after(beatEvery, a, b)
		require.True(t, a.leads())
		require.False(t, b.leads())
	}
	holder, err := b.Holder()
	require.NoError(t, err)
	assert.Equal(t, "http://a", holder.String())

	s.after(expiry-time.Second, b)
	assert.False(t, b.leads())
	s.after(time.Second, b)
	assert.True(t, b.leads())
	assert.Less(t, expiry+2*2*pollEvery, time.Minute, "a takeover is promised within a minute")
}

func TestAHolderThatStalledNeitherWritesNorNotifies(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	s.after(0, a, b)
	old := a.tenure
	require.NoError(t, save(old, "a"))
	batch, err := old.Store.Conn().PrepareBatch(t.Context(), "INSERT INTO state (name, version, body)")
	require.NoError(t, err)
	require.NoError(t, batch.Append("test", old.Store.NextVersion(), `"half written"`))

	s.after(expiry, b)
	require.True(t, b.leads())
	assert.ErrorIs(t, batch.Send(), errLapsed)
	require.NoError(t, batch.Close())
	assert.ErrorIs(t, save(old, "stale"), errLapsed)
	assert.ErrorIs(t, old.Store.WriteTasks(t.Context(), []*store.TaskRow{{}}), errLapsed)
	assert.ErrorIs(t, old.Store.KeepEvidence(t.Context(), []record.Evidence{{At: s.now}}), errLapsed)
	assert.False(t, old.MayNotify())
	assert.Equal(t, "a", b.saved())

	// What it knew is stale even when the lease comes back to it.
	b.release(t.Context(), stopped)
	s.after(0, a)
	assert.True(t, a.leads())
	assert.ErrorIs(t, old.Held(), errEnded)
	assert.False(t, old.MayNotify())
}

func TestVersionsRiseAcrossATakeoverFromAFastClock(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	s.after(0, a, b)
	a.store.RaiseVersion(uint64(time.Now().AddDate(0, 1, 0).UnixMicro()))
	assert.ErrorIs(t, save(a.tenure, "a"), errLeapt, "no standby has been told of such versions")
	s.after(beatEvery, a, b)
	require.NoError(t, save(a.tenure, "a"))
	underWay := a.store.NextVersion()

	s.after(expiry, b)
	require.NoError(t, save(b.tenure, "b"))
	require.NoError(t, a.store.Conn().Exec(t.Context(), `INSERT INTO state (name, version, body) SELECT 'test', ?, '"late"'`, underWay))
	assert.Equal(t, "b", b.saved())

	b.release(t.Context(), stopped)
	s.after(0, a)
	require.NoError(t, save(a.tenure, "a again"))
	assert.Equal(t, "a again", b.saved())
}

func TestNobodyWaitsForAProcessThatIsKnownToBeGone(t *testing.T) {
	s := newSite(t)
	s.after(0, s.start("a"))
	restarted, b := s.start("a"), s.start("b")
	s.after(0, restarted, b)
	assert.True(t, restarted.leads(), "after kill -9, in the same folder")
	assert.False(t, b.leads())

	restarted.release(t.Context(), stopped)
	s.after(0, b)
	assert.True(t, b.leads(), "after a clean stop")

	homeless := newSite(t)
	first, second := homeless.start(""), homeless.start("")
	homeless.after(0, first, second)
	assert.False(t, second.leads(), "having no folder is not having the same one")
}

func TestACopiedFolderLeavesOneHolder(t *testing.T) {
	s := newSite(t)
	a, twin := s.start("a"), s.start("a")
	s.after(0, a, twin)
	for range 2 * expiry / beatEvery {
		s.after(beatEvery, a, twin)
		assert.False(t, a.leads())
		assert.True(t, twin.leads())
	}
}

func TestThroughAnOutageOnlyALoneHolderNotifies(t *testing.T) {
	s := newSite(t)
	a := s.start("a")
	s.after(0, a)
	tenure := a.tenure
	outage := func() (notifies bool) {
		a.network.SetDown(true)
		s.now = s.now.Add(time.Hour)
		assert.False(t, tenure.MayNotify(), "for all it knows, it has been asleep and replaced")
		for range 2 {
			require.Error(t, a.round(t.Context()))
		}
		assert.ErrorIs(t, tenure.Held(), errLapsed)
		notifies = tenure.MayNotify()
		a.network.SetDown(false)
		s.after(0, a)
		assert.NoError(t, save(tenure, "resumed"), "nobody came between, so the tenure goes on")
		return notifies
	}
	assert.True(t, outage())

	b := s.start("b")
	s.after(beatEvery, b, a)
	assert.False(t, outage())

	b.release(t.Context(), stopped)
	s.after(beatEvery, a)
	assert.True(t, outage())
}

func TestAGrantThatNeverLandedDoesNotHideARivalsClaim(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	a.stall = func() { a.network.SetDown(a.own.State == active) }
	require.Error(t, a.round(t.Context()))
	a.stall = nil
	s.after(0, b)

	// a comes back just as b, having given it up, is about to say that it has won.
	b.stall = func() {
		if b.own.State == active {
			b.stall = nil
			a.network.SetDown(false)
			s.after(0, a)
		}
	}
	s.after(expiry, b)
	assert.True(t, b.leads())
	assert.False(t, a.leads())
}

// Rounds are cut at every reading of a clock, and so between any write and the
// read after it. The pieces run in a random order, with random stalls.
func TestNoInterleavingMakesTwoHolders(t *testing.T) {
	s, dice := newSite(t), rand.New(rand.NewPCG(1, 2))
	var processes []*process
	var steps []func() (struct{}, bool)
	stepping := false
	for i := range 3 {
		p := s.start(fmt.Sprint(i))
		step, stop := iter.Pull(func(yield func(struct{}) bool) {
			live := true
			p.stall = func() { live = live && (!stepping || yield(struct{}{})) }
			for live {
				assert.NoError(t, p.round(t.Context()))
			}
		})
		defer stop()
		processes, steps = append(processes, p), append(steps, step)
	}

	tenures := map[*Tenure]bool{}
	for range 1500 {
		if dice.IntN(12) == 0 {
			s.now = s.now.Add([]time.Duration{time.Second, beatEvery, validity - time.Second, expiry}[dice.IntN(4)])
		}
		stepping = true
		steps[dice.IntN(len(steps))]()
		stepping = false
		holders := 0
		for _, p := range processes {
			if p.leads() {
				holders, tenures[p.tenure] = holders+1, true
			}
		}
		require.LessOrEqual(t, holders, 1)
	}
	assert.Greater(t, len(tenures), 3, "the lease must change hands for this to show anything")
}

func TestAHolderThatCannotDetectGivesWay(t *testing.T) {
	s := newSite(t)
	a, b := s.start("a"), s.start("b")
	ctx, cancel := context.WithCancel(t.Context())
	failed, done := make(chan struct{}, 1), make(chan struct{})
	go func() {
		defer close(done)
		a.Run(ctx, func(context.Context, *Tenure) error {
			select {
			case failed <- struct{}{}:
			default:
			}
			return errors.New("unreadable state")
		})
	}()
	<-failed
	// The clock stands still, so no lease expires.
	require.Eventually(t, func() bool { return b.round(t.Context()) == nil && b.leads() }, time.Minute, 20*time.Millisecond)
	cancel()
	<-done
}
