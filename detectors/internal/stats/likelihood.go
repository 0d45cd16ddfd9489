package stats

import "math"

// Category is one of the outcomes in a sample: how often it was seen, and the chance that a hypothesis gives it.
type Category struct{ N, Chance float64 }

// Exact is the firmness, for Likelihood, of chances that are known exactly.
var Exact = math.Inf(1)

// Likelihood returns the logarithm of the chance of a sequence with these counts.
// The true chances may stray from the stated ones as far as those of a sample of
// size firmness would (the Dirichlet-multinomial distribution).
func Likelihood(seen []Category, firmness float64) float64 {
	var n, sum float64
	for _, c := range seen {
		if c.N == 0 {
			continue
		}
		if n += c.N; firmness == Exact {
			sum += c.N * math.Log(c.Chance)
		} else {
			sum += rising(firmness*c.Chance, c.N)
		}
	}
	if firmness != Exact {
		sum -= rising(firmness, n)
	}
	return sum
}

// rising is the logarithm of x(x+1)...(x+n-1).
func rising(x, n float64) float64 {
	if n == 1 {
		return math.Log(x)
	}
	to, _ := math.Lgamma(x + n)
	from, _ := math.Lgamma(x)
	return to - from
}

// Mixture averages the likelihoods of hypotheses that are equally likely at first.
type Mixture struct{ n, top, scaled float64 }

// Add includes the logarithm of one hypothesis's likelihood.
func (m *Mixture) Add(likelihood float64) {
	if m.n++; m.n == 1 {
		m.top, m.scaled = likelihood, 1
		return
	}
	top := max(m.top, likelihood)
	m.top, m.scaled = top, m.scaled*math.Exp(m.top-top)+math.Exp(likelihood-top)
}

// Likelihood returns the logarithm of the average.
func (m *Mixture) Likelihood() float64 { return m.top + math.Log(m.scaled/m.n) }
