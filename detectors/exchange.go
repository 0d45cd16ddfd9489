package detectors

import (
	"cmp"
	"math"
	"slices"

	"github.com/toolvigil/toolvigil/detectors/internal/history"
	"github.com/toolvigil/toolvigil/detectors/internal/stats"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// exchange describes where a tool's extra calls came from.
type exchange struct {
	// loser is the tool whose loss best matches the gain, or nil.
	loser      *history.Row
	gain, loss move
	swaps      swaps
	// routes is nil if they say little or were not weighed. Otherwise odds is by how
	// many nats they favour a substitution for the loser.
	routes *diversion
	odds   float64
	// leads is true if no other tool's gain is clearer.
	leads bool
	// restLost is the share of their calls that the other tools lost between
	// them, and restMoved is true if one of them clearly moved by as much as
	// half the gain.
	restLost  float64
	restMoved bool
}

const (
	// clearEvidence is enough for a question that is asked once, not of every
	// tool every minute.
	clearEvidence = 6
	// leastMatch is how much of the gain a loss must be, and the other way round.
	leastMatch = 0.35
	// decisiveOdds, about 50 to 1, is what routes must show for a tool with no history
	// to page. New work is rare, and reaches it less than once in that many times.
	decisiveOdds = 4
)

// move is a change in a tool's calls per task.
type move struct {
	stats.Shift
	evidence float64
}

// moveOf takes the evidence from the share of tasks where that is clearer, as it
// is for a tool that some tasks call many times.
func moveOf(c *comparison, row *history.Row) move {
	calls, share := callsPerTask.measure(c, row), taskShare.measure(c, row)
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

func (j *judging) exchangeOf(c *comparison, gainer *history.Row) exchange {
	x := exchange{gain: moveOf(c, gainer), leads: true}
	gain := x.gain.Excess()
	shifts := make([]move, len(c.history.Rows))
	var candidates []candidate
	for i, row := range c.history.Rows {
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
	for i, row := range c.history.Rows {
		if s := shifts[i]; row != gainer && row != x.loser {
			observed, expected = observed+s.Observed, expected+s.Expected
			x.restMoved = x.restMoved || math.Abs(s.Excess()) >= gain/2 && s.evidence >= clearEvidence && s.evidence >= clearEvidence*j.dispersion(taskShare, row)
		}
	}
	if expected > 0 {
		x.restLost = 1 - observed/expected
	}
	return x
}

// chooseLoser picks the candidate with the most against it, if any has enough.
func (x *exchange) chooseLoser(j *judging, c *comparison, gainer *history.Row, candidates []candidate) {
	// Weighing routes is costly, so it is kept for the likeliest few.
	const weighed = 2
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.score(), a.score()) })
	if x.leads && len(candidates) > 0 {
		x.routes = diversionOf(c, gainer, j.dispersion(taskShare, candidates[0].row))
	}
	best := clearEvidence / 2.0
	for i, k := range candidates {
		odds := 0.0
		if x.routes != nil && i < weighed {
			odds = x.routes.odds(k.row, k.matches && k.loss.evidence >= clearEvidence)
		}
		// A few tasks can show whose routes the gainer is on before they show the loss in full.
		if score := k.score() + max(0, odds); score > best && (k.matches || odds >= decisiveOdds) {
			x.loser, x.loss, x.swaps, x.odds, best = k.row, k.loss, k.swaps, odds, score
		}
	}
}

// paired weighs a gain together with the loss that matches it, and with
// the unfamiliar company in which the gainer now turns up.
func (j *judging) paired(c *comparison, gainer *history.Row) trial {
	// A new set of tools may be one user trying again and again, so however often
	// it comes it cannot fire without a real exchange.
	const bar, mostNovelty, worthALook = 13, 11, 4
	gain := moveOf(c, gainer)
	if gain.evidence < 1 {
		return trial{}
	}
	novelty := min(mostNovelty, noveltyOf(c, gainer).Evidence())
	if gain.evidence+novelty < worthALook {
		return trial{}
	}
	x := j.exchangeOf(c, gainer)
	if x.loser == nil || !x.leads || x.loss.Ratio() > 1/(1+0.6*(j.minRatio-1)) {
		return trial{}
	}
	if gain.evidence < clearEvidence && j.claimed(x.loser.Tool) {
		return trial{}
	}
	if x.swaps.tasks < j.minTasks-1 {
		novelty = 0
	}
	// Where tasks use one tool or the other, a gain and a loss are the same news.
	sum := math.Sqrt(gain.evidence) + math.Sqrt(x.loss.evidence)
	evidence := novelty + max(sum*sum/(2+2*opposition(c, gainer, x)), min(x.loss.evidence, 4*gain.evidence))
	// Routes show an exchange long before the totals do, where the gainer is at home
	// in other company. They cannot fire unless they also speak against new work.
	var onRoutes float64
	if x.odds > 0 && x.withinTypes(c, gainer) {
		onRoutes = min(x.routes.takes(x.loser)-x.routes.steady(), bar+x.odds)
	}
	if max(evidence, onRoutes) < pendingStrength*bar {
		return trial{}
	}
	evidence = max(onRoutes, evidence/max(j.dispersion(callsPerTask, gainer), j.dispersion(callsPerTask, x.loser)))
	if x.loss.evidence > gain.evidence {
		// The loss shows better when the exchange began, and when it is over.
		return trial{callsLost, x.loser, c, x.loss.Shift, evidence / j.among(bar)}
	}
	return trial{callsPerTask, gainer, c, gain.Shift, evidence / j.among(bar)}
}

// withinTypes reports whether most of an exchange remains once task types are
// allowed for. Routes are not tallied by type, so they speak only if it does.
func (x exchange) withinTypes(c *comparison, gainer *history.Row) bool {
	remains := func(row *history.Row) bool {
		s := taskShare.measure(c, row)
		return s.Excess()/(s.Observed-shown(c.base, row, history.Tasks)/tasksIn(c.history, c.base)) >= 0.7
	}
	return c.tasks >= 0.98*tasksIn(c.history, c.now) && remains(gainer) && remains(x.loser)
}

// claimed reports whether another tool's alert already accounts for a loss.
func (j *judging) claimed(loser record.Tool) bool {
	for _, ep := range j.episodes.byAgent[j.agent.id] {
		if ep.detector == j.detector && ep.Tool != j.row.Tool && slices.Contains(ep.Related, loser) {
			return true
		}
	}
	return false
}

// opposition bounds the negative correlation, in the baseline, between a task's
// calls to the gainer and to the loser. It is from 0 to 1.
func opposition(c *comparison, gainer *history.Row, x exchange) float64 {
	var together float64
	for _, route := range gainer.Routes {
		if slices.Contains(route.Tools, x.loser.Tool) {
			together += c.base.Of(route.Series).N()
		}
	}
	covariance := together/tasksIn(c.history, c.base) - x.gain.Expected*x.loss.Expected
	if spread := math.Sqrt(x.gain.Variance*x.loss.Variance) / x.gain.N; spread > 0 {
		return min(1, max(0, -covariance/spread))
	}
	return 1
}

// substitution reports whether the gainer took the loser's place while the rest
// stayed put. Two kinds of task that trade places look the same in the totals, so
// something must rule that out: task types, or sets of tools never seen before.
func (x exchange) substitution(j *judging, c *comparison, unheardOf bool) bool {
	if x.restMoved || !x.leads || mostlyLone(c.history, c.now) && !unheardOf {
		return false
	}
	lost, dispersion := 1-x.loss.Ratio(), j.dispersion(callsPerTask, x.loser)
	plain := lost >= 0.25 && x.loss.evidence/dispersion >= clearEvidence && x.restLost <= 0.6*lost
	if plain && typed(c) {
		return true
	}
	gained := taskShare.measure(c, j.row).Excess() * x.gain.N
	if !unheardOf && (!plain || x.swaps.tasks < max(j.minTasks, gained/2)) {
		return false
	}
	if x.routes != nil {
		if !unheardOf {
			return x.odds >= clearEvidence
		}
		// An agent with few routes has little to show in them, and nothing if the loser
		// was on nearly all. If the totals are plain, the routes need only agree.
		needed := decisiveOdds / 2.0
		if taskShare.measure(c, x.loser).Expected >= 0.85 {
			needed = -decisiveOdds / 2.0
		}
		return x.odds >= decisiveOdds || plain && x.odds >= needed && x.swaps.tasks >= 0.8*gained
	}

	// Only the totals are left. New work dilutes every tool alike, and a decoy takes
	// all its calls from one, so the loss must be nearer that. Where the loser is in
	// most tasks the two cannot be told apart.
	taken, diluted := x.gain.Excess()*x.gain.N, gained*x.loss.Expected
	if diluted >= 0.6*taken {
		return plain
	}
	taken = min(taken, x.loss.Expected*x.loss.N)
	return plain && (taken-diluted)*(-x.loss.Excess()*x.loss.N-(taken+diluted)/2) >= clearEvidence/2*x.loss.Variance*dispersion
}

// typed reports whether task types tell the window's tasks apart.
func typed(c *comparison) bool {
	var kinds, tasks float64
	for _, kind := range c.history.Kinds {
		series := kind.All.Series[history.Tasks]
		if kind.Name != history.Untyped && kind.Name != history.Lone && c.base.Of(series).Weight > 0 {
			kinds, tasks = kinds+1, tasks+c.now.Of(series).N()
		}
	}
	return kinds >= 2 && tasks >= 0.9*c.tasks
}
