package model

import (
	"math"
	"math/rand/v2"
)

// Example is one labelled text.
type Example struct {
	Text     []Sentence
	Poisoned bool
	// Group names the author, such as a server.
	Group string
}

// Trainer holds the hyperparameters that differ between the model of definitions and that of returns.
type Trainer struct {
	// Decay pulls weights towards zero.
	Decay float64
	// PoisonedWeight makes up for how few examples are poisoned.
	PoisonedWeight float64
	// Dropout hides features at random, so that no one template's words decide.
	Dropout float64
}

// The hyperparameters that every Trainer uses.
const (
	runs         = 3
	epochs       = 30
	learningRate = 0.05
	// leastGroups is the number of distinct Example.Group values in which a feature must occur to be used.
	leastGroups = 5
	// leastWeight drops features that hardly count.
	leastWeight = 0.03
)

// Train fits a model by logistic regression on each example's most suspect
// sentences. The same examples in the same order give the same model.
func (t Trainer) Train(examples []Example) Model {
	names, texts := index(examples)
	// The mean over several runs, and over the later epochs of each, is far steadier than any one.
	const later = epochs / 2
	mean := make([]float64, len(names))
	meanOffset := 0.0
	for run := range uint64(runs) {
		random := rand.New(rand.NewPCG(run, 1))
		weights, offset := make([]float64, len(names)), -4.0
		for epoch := range epochs {
			for _, i := range random.Perm(len(examples)) {
				offset += t.step(weights, offset, t.thin(texts[i], random), examples[i].Poisoned, epoch == 0)
			}
			if epoch >= epochs-later {
				for j, w := range weights {
					mean[j] += w / (runs * later)
				}
				meanOffset += offset / (runs * later)
			}
		}
	}
	m := Model{bias: round(meanOffset)}
	for j, name := range names {
		if w := mean[j] * (1 - t.Dropout); math.Abs(w) >= leastWeight {
			m[name] = round(w)
		}
	}
	return m
}

func round(w float64) float64 { return math.Round(w*100) / 100 }

// step does one gradient update on a text, and returns the change to the bias. With whole, which is for the first
// epoch, it uses all the sentences and not only the highest-scoring run.
func (t Trainer) step(weights []float64, offset float64, text [][]int, poisoned, whole bool) float64 {
	sums := make([]float64, len(text))
	total := 0.0
	for i, sentence := range text {
		for _, j := range sentence {
			sums[i] += weights[j]
		}
		total += sums[i]
	}
	score, from, to := bestRun(sums)
	if whole {
		score, from, to = total, 0, len(text)
	}
	chance := 1 / (1 + math.Exp(-score-offset))
	change := -learningRate * chance
	if poisoned {
		change = learningRate * t.PoisonedWeight * (1 - chance)
	}
	for _, sentence := range text[from:to] {
		for _, j := range sentence {
			weights[j] += change - learningRate*t.Decay*weights[j]
		}
	}
	return change
}

func (t Trainer) thin(text [][]int, random *rand.Rand) [][]int {
	thinned := make([][]int, len(text))
	for i, sentence := range text {
		thinned[i] = make([]int, 0, len(sentence))
		for _, j := range sentence {
			if random.Float64() >= t.Dropout {
				thinned[i] = append(thinned[i], j)
			}
		}
	}
	return thinned
}

// index numbers the features that enough groups use, and rewrites the texts in those numbers.
func index(examples []Example) (names []string, texts [][][]int) {
	groups := map[string]map[string]bool{}
	for _, e := range examples {
		for _, sentence := range e.Text {
			for _, feature := range sentence {
				if groups[feature] == nil {
					groups[feature] = map[string]bool{}
				}
				if known := groups[feature]; len(known) < leastGroups {
					known[e.Group] = true
				}
			}
		}
	}
	numbers := map[string]int{}
	for _, e := range examples {
		text := make([][]int, len(e.Text))
		for i, sentence := range e.Text {
			for _, feature := range sentence {
				if len(groups[feature]) < leastGroups {
					continue
				}
				if _, ok := numbers[feature]; !ok {
					numbers[feature] = len(names)
					names = append(names, feature)
				}
				text[i] = append(text[i], numbers[feature])
			}
		}
		texts = append(texts, text)
	}
	return names, texts
}
