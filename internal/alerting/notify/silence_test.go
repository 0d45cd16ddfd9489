package notify

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A silenceStore stands in for a cluster's silences in simulated time. The tests in routing_test.go use real ones.
type silenceStore struct {
	mu   sync.Mutex
	all  map[string]silence
	made int
}

func (k *silenceStore) serve(w http.ResponseWriter, r request) {
	switch r.Method {
	case http.MethodGet:
		_, _ = w.Write(encode(k.list()))
	case http.MethodPost:
		var s silence
		_ = json.Unmarshal(r.body, &s)
		_, _ = w.Write(encode(map[string]string{"silenceID": k.set(s)}))
	case http.MethodDelete:
		k.mu.Lock()
		defer k.mu.Unlock()
		delete(k.all, path.Base(r.URL.Path))
	}
}

func (k *silenceStore) set(s silence) (id string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.all == nil {
		k.all = map[string]silence{}
	}
	if s.ID == "" {
		k.made++
		s.ID = fmt.Sprint(k.made)
	}
	k.all[s.ID] = s
	return s.ID
}

func (k *silenceStore) list() []silence {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(k.all)), func(s silence) bool { return !s.EndsAt.After(time.Now()) })
}

func (k *silenceStore) lose() {
	k.mu.Lock()
	defer k.mu.Unlock()
	clear(k.all)
}

// active names each silence by its incident and, after a slash, its number of reopenings.
func (k *silenceStore) active() (names []string) {
	for _, s := range k.list() {
		names = append(names, strings.TrimSuffix(s.Matchers[0].Value+"/"+s.Matchers[1].Value, "/"))
	}
	slices.Sort(names)
	return names
}

func TestSilenceIsRenewedWhileItsStatusHolds(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		a, b := s.open("a"), s.open("b")
		assert.Empty(t, s.silences.tried(), "nothing has been acknowledged")
		b = snooze(b, 47*time.Minute)
		s.updateIncidents(acknowledge(a), b)
		for range 47 {
			require.Equal(t, lines{"a", "b"}, s.kept.active())
			for _, one := range s.kept.list() {
				require.LessOrEqual(t, time.Until(one.EndsAt), silenceLife)
			}
			pass(time.Minute)
		}
		assert.Equal(t, lines{"a"}, s.kept.active(), "a snooze's silence ends by itself")
		assert.Equal(t, 2, s.kept.made)

		s.silences.fails(http.StatusBadGateway)
		pass(silenceLife)
		assert.Empty(t, s.kept.active())
	})
}

func TestSilenceEndsWithWhatItCovered(t *testing.T) {
	for name, end := range map[string]func(record.Incident) record.Incident{
		"reopened": func(in record.Incident) record.Incident { return reopen(in, "A call went through.") },
		"resolved": func(in record.Incident) record.Incident { return ended(in, record.Closed) },
		"merged":   func(in record.Incident) record.Incident { return ended(in, record.Merged) },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *fixture) {
				in, elsewhere := acknowledge(s.open("a")), incident("of-another-deployment", record.Critical)
				s.kept.set(silence{Matchers: matchersOf(&in), CreatedBy: "ann", EndsAt: time.Now().Add(time.Hour)})
				s.kept.set(silence{Matchers: matchersOf(&elsewhere), CreatedBy: silenceAuthor, EndsAt: time.Now().Add(time.Hour)})
				s.updateIncidents(in)
				assert.Equal(t, lines{"a", "a", elsewhere.ID}, s.kept.active())
				s.updateIncidents(end(in))
				assert.Equal(t, lines{"a", elsewhere.ID}, s.kept.active(), "other people's silences are left alone")

				asked := len(s.silences.tried())
				pass(time.Hour)
				assert.Len(t, s.silences.tried(), asked)
			})
		})
	}
}

func TestDuplicateSilenceIsExpired(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		s.updateIncidents(acknowledge(s.open("a")))
		twin := s.kept.list()[0]
		twin.ID = ""
		s.kept.set(twin)
		pass(listInterval)
		assert.Equal(t, lines{"a"}, s.kept.active())
	})
}

func TestLostSilenceIsBackBeforeItsAlerts(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := acknowledge(s.open("a"))
		s.updateIncidents(in)
		pass(5 * time.Second)
		s.forget()
		s.kept.lose()
		for _, peer := range []*service{&s.peer, &s.otherPeer} {
			peer.answers(func(http.ResponseWriter, request) { assert.Equal(t, lines{"a"}, s.kept.active()) })
		}
		s.updateIncidents(in)
		pass(gossipTime + time.Second)
		assert.Len(t, s.peer.take(), 1)
		assert.Len(t, s.otherPeer.take(), 1)
	})
}

func TestFailureToSilenceIsShownAndHoldsUpNoAlert(t *testing.T) {
	for name, fail := range map[string]func(*fixture, http.ResponseWriter, request){
		"refused": func(_ *fixture, w http.ResponseWriter, _ request) { w.WriteHeader(http.StatusForbidden) },
		"hung":    func(_ *fixture, _ http.ResponseWriter, r request) { <-r.Context().Done() },
		"listed only": func(s *fixture, w http.ResponseWriter, r request) {
			if r.Method == http.MethodGet {
				s.kept.serve(w, r)
			} else {
				w.WriteHeader(http.StatusInternalServerError)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, s *fixture) {
				s.silences.answers(func(w http.ResponseWriter, r request) { fail(s, w, r) })
				s.updateIncidents(acknowledge(s.open("a")))
				s.fire(alert("new", record.Critical, "b"))
				assert.Contains(t, strings.Join(posts(t, &s.peer), " "), "+new:critical")

				for range 20 {
					pass(2 * resendInterval)
					require.Contains(t, healthOf(s.Notifier, "alertmanager[0]").LastError, "requests for silences fail")
					require.Contains(t, strings.Join(posts(t, &s.peer), " "), "+alert-a:critical", "it must stay valid")
				}
				s.silences.answers(s.kept.serve)
				pass(2 * maxHold)
				assert.Equal(t, lines{"a"}, s.kept.active())
				assert.Empty(t, healthOf(s.Notifier, "alertmanager[0]").LastError)
			})
		})
	}
}

func TestResolutionThatWasSilencedIsSentAgain(t *testing.T) {
	simulate(t, func(t *testing.T, s *fixture) {
		in := acknowledge(s.open("a"))
		s.updateIncidents(in)
		s.fire(over(in.Alerts[0]))
		pass(time.Second)
		s.forget()
		pass(time.Hour)
		assert.Empty(t, posts(t, &s.peer))

		in.Alerts[0] = over(in.Alerts[0])
		s.updateIncidents(ended(in, record.Recovered))
		pass(time.Hour)
		sent := posts(t, &s.peer)
		assert.LessOrEqual(t, len(sent), int(silenceLife/resendInterval)+1)
		assert.Equal(t, lines{"-alert-a:critical"}, slices.Compact(sent))
	})
}
