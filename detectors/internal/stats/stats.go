// Package stats compares a window of observations with a baseline.
//
// Comparisons are stratified: each kind of task is compared with its own baseline and the differences are added up, so
// a change in the mix of kinds cancels out. A kind that is missing on either side says nothing.
//
// Evidence is in nats: e^-evidence approximates, on the safe side, the chance of so large a difference if nothing had
// changed.
package stats

import "math"

// Sample summarises the observations of one stratum.
type Sample struct {
	// N is the effective number of observations.
	N float64
	// Mean and Square are the means of the values and of their squares.
	Mean, Square float64
}

// Share returns the sample of n yes-or-no values, some of which are yes.
func Share(yes, n float64) Sample { return Sample{N: n, Mean: yes / n, Square: yes / n} }

func (s Sample) variance() float64 { return max(0, s.Square-s.Mean*s.Mean) }

// Shift is the outcome of a comparison.
type Shift struct {
	// N is the number of observations in the window that had a baseline.
	N float64
	// Observed is their mean, and Expected is what the baseline predicts for it.
	Observed, Expected float64
	// Spread is the variance of one observation in the window.
	Spread float64
	// Score is the weighted sum of differences. If nothing changed, it has mean
	// zero and variance Variance.
	Score, Variance float64

	// logs is true if the values are logarithms.
	logs bool
	// step is the skew of Score in its direction: its third cumulant over its variance.
	step float64
}

// Excess is the difference between the observed and the expected mean.
func (s Shift) Excess() float64 { return s.Observed - s.Expected }

// Ratio is the observed level as a multiple of the expected one. It is infinite
// for something that the baseline never showed.
func (s Shift) Ratio() float64 {
	switch {
	case s.logs:
		return math.Exp(s.Excess())
	case s.Observed == s.Expected:
		return 1
	}
	return s.Observed / s.Expected
}

// Levels returns the observed and the expected level in their natural unit.
func (s Shift) Levels() (observed, expected float64) {
	if s.logs {
		return math.Exp(s.Observed), math.Exp(s.Expected)
	}
	return s.Observed, s.Expected
}

// Evidence weighs the difference, whichever its direction.
func (s Shift) Evidence() float64 {
	if s.Variance <= 0 || s.Score*s.Excess() <= 0 {
		return 0
	}
	if s.logs {
		// Student's tail, so that a handful of observations cannot give very strong evidence.
		freedom := 2 * s.N
		return freedom / 2 * math.Log1p(s.Score*s.Score/s.Variance/freedom)
	}
	// The Chernoff bound of a Poisson variable scaled to the same variance and
	// skew. Unlike a z-score it holds for rare events.
	u := max(s.step*math.Abs(s.Score)/s.Variance, -0.999)
	return s.Variance / (s.step * s.step) * ((1+u)*math.Log1p(u) - u)
}

// weight is the precision of the difference between two means.
func weight(now, base Sample) float64 { return now.N * base.N / (now.N + base.N) }

// Counts compares small counts or yes-or-no values. It is a
// Cochran-Mantel-Haenszel test, which stays valid with tiny strata.
type Counts struct {
	n, observed, expected, square float64
	score, variance, up, down     float64
}

// Add includes one stratum.
func (c *Counts) Add(now, base Sample) {
	if now.N == 0 || base.N == 0 {
		return
	}
	c.n += now.N
	c.observed += now.N * now.Mean
	c.expected += now.N * base.Mean
	c.square += now.N * now.Square

	total := now.N + base.N
	pooled := Sample{
		Mean:   (now.N*now.Mean + base.N*base.Mean) / total,
		Square: (now.N*now.Square + base.N*base.Square) / total,
	}
	if pooled.Mean == 0 {
		return
	}
	w := weight(now, base)
	variance := w * pooled.variance() * total / (total - 1)
	c.score += w * (now.Mean - base.Mean)
	c.variance += variance
	// The size-biased mean is large when a few looping tasks hold most of the
	// count, and such a count then weighs as the few observations that it is.
	lump := pooled.Square / pooled.Mean
	if now.Mean > 0 {
		lump = max(lump, now.Square/now.Mean)
	}
	// For yes-or-no values with rate p, the skew is 1-2p upwards and 2p-1 downwards.
	c.up += variance * max(lump-2*pooled.Mean, (lump-pooled.Mean)/2)
	c.down += variance * min(pooled.Mean, 2*pooled.Mean-1)
}

// Pad raises the number of observations to n. It stands for the strata in which
// every value is zero on both sides, which need not be added one by one.
func (c *Counts) Pad(n float64) { c.n = max(c.n, n) }

// Shift returns the comparison of the strata added so far.
func (c *Counts) Shift() Shift {
	if c.n == 0 {
		return Shift{}
	}
	s := Shift{N: c.n, Observed: c.observed / c.n, Expected: c.expected / c.n, Score: c.score, Variance: c.variance}
	s.Spread = Sample{Mean: s.Observed, Square: c.square / c.n}.variance()
	if c.variance > 0 {
		const leastStep = 0.05
		step := c.up
		if c.score < 0 {
			step = c.down
		}
		s.step = step / c.variance
		if math.Abs(s.step) < leastStep {
			s.step = leastStep
		}
	}
	return s
}

// leastLogVariance keeps a perfectly regular baseline from making any
// difference at all look certain. It is a spread of about 15%.
const leastLogVariance = 0.15 * 0.15

// Logs compares the logarithms of heavy-tailed sizes, such as token counts.
type Logs struct {
	n, expected, residual, residualSquare float64
	score, weight, baseVariance           float64
}

// Add includes one stratum.
func (l *Logs) Add(now, base Sample) {
	if now.N == 0 || base.N == 0 {
		return
	}
	difference, w := now.Mean-base.Mean, weight(now, base)
	l.n += now.N
	l.expected += now.N * base.Mean
	l.residual += now.N * difference
	l.residualSquare += now.N * (now.variance() + difference*difference)
	l.score += w * difference
	l.weight += w
	l.baseVariance += w * base.variance() * base.N / max(1, base.N-1)
}

// Shift returns the comparison of the strata added so far.
func (l *Logs) Shift() Shift {
	if l.n == 0 {
		return Shift{logs: true}
	}
	// The window's own spread counts too, so one enormous value proves little.
	window := Sample{Mean: l.residual / l.n, Square: l.residualSquare / l.n}
	spread := max(window.variance(), l.baseVariance/l.weight, leastLogVariance)
	expected := l.expected / l.n
	return Shift{
		N: l.n, Observed: expected + l.score/l.weight, Expected: expected,
		Spread: spread, Score: l.score, Variance: l.weight * spread, logs: true,
	}
}

// Dispersion estimates by how much consecutive periods of a baseline vary more
// than independent tasks would, as they do when work comes in batches. It looks
// at differences between neighbours, so a lasting step or a slow rhythm does
// not inflate it.
type Dispersion struct {
	last                     Shift
	pairs, squares, variance float64
}

// Add includes the next period's comparison with the whole baseline.
func (d *Dispersion) Add(s Shift) {
	if s.N == 0 {
		return
	}
	if d.last.N > 0 {
		w := s.N * d.last.N / (s.N + d.last.N)
		difference := w * (s.Score/s.N - d.last.Score/d.last.N)
		d.squares += difference * difference
		d.variance += w * w * (s.Variance/(s.N*s.N) + d.last.Variance/(d.last.N*d.last.N))
		d.pairs++
	}
	d.last = s
}

// Factor is the number by which evidence must be divided. It is at least 1.
func (d *Dispersion) Factor() float64 {
	// Batches vary in size, which makes extremes likelier than the variance says.
	const fewestPairs, heavyTail = 5, 1.3
	if d.pairs < fewestPairs || d.variance == 0 {
		return 1
	}
	// The estimate is noisy. What lies within two standard errors of 1 is taken
	// for chance, and a clear excess is taken in full.
	estimate, chance := d.squares/d.variance, 2*math.Sqrt(3/d.pairs)
	return max(1, min(heavyTail*estimate, 1+2*(estimate-1-chance)))
}
