package lease

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/toolvigil/toolvigil/internal/store"
)

var (
	errEnded  = errors.New("this detector is no longer the active one")
	errLapsed = errors.New("this detector could not renew its lease in ClickHouse")
	errLeapt  = errors.New("the clock has leapt ahead, so writes wait for the lease's next renewal")
)

// A Tenure is one uninterrupted term as the active detector. It is paused while the lease has lapsed. Its methods are
// safe for concurrent use.
type Tenure struct {
	// Store refuses to write unless the lease is held.
	Store *store.Store

	now   func() time.Time
	grant atomic.Pointer[grant]
	ended atomic.Bool
	// isolated is set while the lease has lapsed, ClickHouse is out of reach, and
	// no other detector was running when it last answered.
	isolated atomic.Bool
	// term belongs to the Lease's goroutine.
	term uint64
}

// A grant is what the last renewal allows.
type grant struct {
	began   time.Time
	ceiling uint64
}

func newTenure(s *store.Store, now func() time.Time) *Tenure {
	t := &Tenure{now: now}
	t.Store = s.Fenced(func() error {
		if err := t.Held(); err != nil {
			return err
		}
		if s.LastVersion() > t.grant.Load().ceiling {
			return errLeapt
		}
		return nil
	})
	return t
}

func (t *Tenure) extend(began time.Time, ceiling uint64) {
	t.grant.Store(&grant{began, ceiling})
	t.isolated.Store(false)
}

func (t *Tenure) valid() bool { return within(validity, t.grant.Load().began, t.now()) }

// Held returns nil while no other detector can be active.
func (t *Tenure) Held() error {
	switch {
	case t.ended.Load():
		return errEnded
	case !t.valid():
		return errLapsed
	}
	return nil
}

// MayNotify reports whether notifications may be sent. A detector that has no
// standby goes on sending while ClickHouse is down, since nobody else would.
func (t *Tenure) MayNotify() bool { return !t.ended.Load() && (t.valid() || t.isolated.Load()) }
