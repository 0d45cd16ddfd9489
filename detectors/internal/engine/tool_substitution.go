package engine

import (
	"cmp"
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Substitution describes where a tool's extra calls came from.
type Substitution struct {
	// Loser is the tool whose loss best matches the gain, or nil.
	Loser      *history.Row
	gain, Loss move
	swaps      swaps
	// routes is nil if routes were of no use or were not modelled. Otherwise Odds is the log-likelihood ratio by
	// which they favour a substitution for the loser.
	routes *RouteModel
	Odds   float64
	// leads is true if no other tool's gain is clearer.
	leads bool
	// restLost is the share of calls lost by all tools other than the gainer and the loser, and restMoved is true if
	// one of them clearly moved by as much as half the gain.
	restLost  float64
	restMoved bool
}

const (
	// ClearEvidence is the threshold of evidence for a single test. Tests that are repeated for every tool every
	// minute need a higher one.
	ClearEvidence = 6
	// leastMatch is the smallest ratio, either way round, between a gain and a loss that are taken to be the same
	// calls.
	leastMatch = 0.35
	// DecisiveOdds is the log-likelihood ratio, about 50 to 1, by which routes must favour a substitution for a tool
	// with no history to page.
	DecisiveOdds = 4
)

// move is a change in a tool's calls per task.
type move struct {
	stats.Shift
	evidence float64
}

// moveOf takes the evidence from the share of tasks where that is clearer, as it
// is for a tool that some tasks call many times.
func moveOf(c *Comparison, row *history.Row) move {
	calls, share := CallsPerTask.Measure(c, row), TaskShare.Measure(c, row)
	m := move{calls, calls.Evidence()}
	if share.Excess()*calls.Excess() > 0 {
		m.evidence = max(m.evidence, share.Evidence())
	}
	return m
}

// candidate is a tool that may have lost what another gained.
type candidate struct {
	row   *history.Row
	loss  move
	swaps swaps
	// matches is true if the loss is about the size of the gain.
	matches bool
}

func (k candidate) score() float64 { return k.loss.evidence + k.swaps.tasks/2 }

// FindSubstitution looks for the tool that lost the calls which another has gained.
func (j *Evaluation) FindSubstitution(c *Comparison, gainer *history.Row) Substitution {
	x := Substitution{gain: moveOf(c, gainer), leads: true}
	gain := x.gain.Excess()
	shifts := make([]move, len(c.History.Rows))
	var candidates []candidate
	for i, row := range c.History.Rows {
		if row == gainer {
			continue
		}
		s := moveOf(c, row)
		shifts[i] = s
		x.leads = x.leads && (s.Excess() < gain/2 || s.evidence <= x.gain.evidence)
		if loss := -s.Excess(); loss > 0 {
			k := candidate{row, s, swapsOf(c, gainer, row.Tool), loss >= leastMatch*gain && gain >= leastMatch*loss && s.evidence >= 0.7}
			if k.matches || k.swaps.sets >= 2 {
				candidates = append(candidates, k)
			}
		}
	}
	x.chooseLoser(j, c, gainer, candidates)
	var observed, expected float64
	for i, row := range c.History.Rows {
		if s := shifts[i]; row != gainer && row != x.Loser {
			observed, expected = observed+s.Observed, expected+s.Expected
			x.restMoved = x.restMoved || math.Abs(s.Excess()) >= gain/2 && s.evidence >= ClearEvidence &&
				s.evidence >= ClearEvidence*j.Dispersion(TaskShare, row)
		}
	}
	if expected > 0 {
		x.restLost = 1 - observed/expected
	}
	return x
}

// chooseLoser picks the candidate with the most evidence of having lost the calls, if any has enough.
func (x *Substitution) chooseLoser(j *Evaluation, c *Comparison, gainer *history.Row, candidates []candidate) {
	// Weighing routes is costly, so it is kept for the likeliest few.
	const weighed = 2
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score(), a.score()) })
	if x.leads && len(candidates) > 0 {
		x.routes = FitRoutes(c, gainer, j.Dispersion(TaskShare, candidates[0].row))
	}
	best := ClearEvidence / 2.0
	for i, k := range candidates {
		odds := 0.0
		if x.routes != nil && i < weighed {
			odds = x.routes.odds(k.row, k.matches && k.loss.evidence >= ClearEvidence)
		}
		// A few tasks can show whose routes the gainer is on before they show the loss in full.
		if score := k.score() + max(0, odds); score > best && (k.matches || odds >= DecisiveOdds) {
			x.Loser, x.Loss, x.swaps, x.Odds, best = k.row, k.loss, k.swaps, odds, score
		}
	}
}

// TestSubstitution adds up the evidence of three things that a decoy causes together: its gain, another tool's
// matching loss, and routes that were not seen before.
func (j *Evaluation) TestSubstitution(c *Comparison, gainer *history.Row) Result {
	// A new set of tools may be one user trying again and again, so however often
	// it comes it cannot fire without a real substitution.
	const bar, mostNovelty, worthALook = 13, 11, 4
	gain := moveOf(c, gainer)
	if gain.evidence < 1 {
		return Result{}
	}
	novelty := min(mostNovelty, noveltyOf(c, gainer).Evidence())
	if gain.evidence+novelty < worthALook {
		return Result{}
	}
	x := j.FindSubstitution(c, gainer)
	if x.Loser == nil || !x.leads || x.Loss.Ratio() > 1/(1+0.6*(j.MinRatio-1)) {
		return Result{}
	}
	if gain.evidence < ClearEvidence && j.claimed(x.Loser.Tool) {
		return Result{}
	}
	if x.swaps.tasks < j.MinTasks-1 {
		novelty = 0
	}
	// If tasks use either the one tool or the other, the gain and the loss are one observation, and must not count
	// twice.
	sum := math.Sqrt(gain.evidence) + math.Sqrt(x.Loss.evidence)
	evidence := novelty + max(sum*sum/(2+2*opposition(c, gainer, x)), min(x.Loss.evidence, 4*gain.evidence))
	// If the gainer usually appears with other tools than now, routes show a substitution long before the totals do.
	// They count only if they also favour it over new work.
	var onRoutes float64
	if x.Odds > 0 && x.withinTypes(c, gainer) {
		onRoutes = min(x.routes.takes(x.Loser)-x.routes.steady(), bar+x.Odds)
	}
	if max(evidence, onRoutes) < PendingStrength*bar {
		return Result{}
	}
	evidence = max(onRoutes, evidence/max(j.Dispersion(CallsPerTask, gainer), j.Dispersion(CallsPerTask, x.Loser)))
	if x.Loss.evidence > gain.evidence {
		// The loss shows better when the substitution began, and when it is over.
		return Result{CallsLost, x.Loser, c, x.Loss.Shift, evidence / j.AdjustForTools(bar)}
	}
	return Result{CallsPerTask, gainer, c, gain.Shift, evidence / j.AdjustForTools(bar)}
}

// withinTypes reports whether most of a substitution remains once task types are allowed for. Routes are not
// tallied by type, so they are evidence only if it does.
func (x Substitution) withinTypes(c *Comparison, gainer *history.Row) bool {
	remains := func(row *history.Row) bool {
		s := TaskShare.Measure(c, row)
		return s.Excess()/(s.Observed-TasksShowing(c.Base, row, history.Tasks)/tasksIn(c.History, c.Base)) >= 0.7
	}
	return c.tasks >= 0.98*tasksIn(c.History, c.Current) && remains(gainer) && remains(x.Loser)
}

// claimed reports whether another tool's alert already accounts for a loss.
func (j *Evaluation) claimed(loser record.Tool) bool {
	for _, ep := range j.alerts.byAgent[j.Agent.ID] {
		if ep.detector == j.Detector && ep.Tool != j.Row.Tool && slices.Contains(ep.Related, loser) {
			return true
		}
	}
	return false
}

// opposition bounds the negative correlation, in the baseline, between a task's
// calls to the gainer and to the loser. It is from 0 to 1.
func opposition(c *Comparison, gainer *history.Row, x Substitution) float64 {
	var together float64
	for _, route := range gainer.Routes {
		if slices.Contains(route.Tools, x.Loser.Tool) {
			together += c.Base.Of(route.Series).N()
		}
	}
	covariance := together/tasksIn(c.History, c.Base) - x.gain.Expected*x.Loss.Expected
	if spread := math.Sqrt(x.gain.Variance*x.Loss.Variance) / x.gain.N; spread > 0 {
		return min(1, max(0, -covariance/spread))
	}
	return 1
}

// Confirmed reports whether the gainer took the loser's place while the other tools' use was unchanged. Two kinds of
// task that trade places look the same in the totals, so something must rule that out: task types, or sets of tools
// never seen before.
func (x Substitution) Confirmed(j *Evaluation, c *Comparison, unheardOf bool) bool {
	if x.restMoved || !x.leads || mostlyWithoutTasks(c.History, c.Current) && !unheardOf {
		return false
	}
	lost, dispersion := 1-x.Loss.Ratio(), j.Dispersion(CallsPerTask, x.Loser)
	plain := lost >= 0.25 && x.Loss.evidence/dispersion >= ClearEvidence && x.restLost <= 0.6*lost
	if plain && HasTaskTypes(c) {
		return true
	}
	gained := TaskShare.Measure(c, j.Row).Excess() * x.gain.N
	if !unheardOf && (!plain || x.swaps.tasks < max(j.MinTasks, gained/2)) {
		return false
	}
	if x.routes != nil {
		if !unheardOf {
			return x.Odds >= ClearEvidence
		}
		// Routes give little evidence if the agent has few, and none if the loser was on nearly all. So if the totals
		// are clear, the routes need only not contradict them.
		needed := DecisiveOdds / 2.0
		if TaskShare.Measure(c, x.Loser).Expected >= 0.85 {
			needed = -DecisiveOdds / 2.0
		}
		return x.Odds >= DecisiveOdds || plain && x.Odds >= needed && x.swaps.tasks >= 0.8*gained
	}

	// Without a route model, use the totals. New kinds of task lower every tool's share alike, while a decoy takes all
	// its calls from one tool, so the loss must be nearer the decoy's prediction. Where the loser is in most tasks the
	// two cannot be told apart.
	taken, diluted := x.gain.Excess()*x.gain.N, gained*x.Loss.Expected
	if diluted >= 0.6*taken {
		return plain
	}
	taken = min(taken, x.Loss.Expected*x.Loss.N)
	return plain && (taken-diluted)*(-x.Loss.Excess()*x.Loss.N-(taken+diluted)/2) >= ClearEvidence/2*x.Loss.Variance*dispersion
}

// HasTaskTypes reports whether task types tell the window's tasks apart.
func HasTaskTypes(c *Comparison) bool {
	var kinds, tasks float64
	for _, kind := range c.History.Kinds {
		series := kind.All.Series[history.Tasks]
		if kind.Name != history.Untyped && kind.Name != history.Lone && c.Base.Of(series).Weight > 0 {
			kinds, tasks = kinds+1, tasks+c.Current.Of(series).N()
		}
	}
	return kinds >= 2 && tasks >= 0.9*c.tasks
}
