// Package model is a linear model over the sentences of a definition. A text
// scores as its most suspect few sentences in a row, so padding cannot dilute it.
package model

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Sentence is the distinct features of one sentence.
type Sentence []string

// Model holds a weight for each feature. A score above zero flags.
type Model map[string]float64

const (
	bias = "BIAS"
	// MaxSentences is how many sentences in a row are judged together.
	MaxSentences = 3
)

// Bias returns the score of a text that has no feature.
func (m Model) Bias() float64 { return m[bias] }

// Score returns the score of the most suspect sentences, which are text[from:to].
func (m Model) Score(text []Sentence) (score float64, from, to int) {
	sums := make([]float64, len(text))
	for i, sentence := range text {
		for _, feature := range sentence {
			sums[i] += m[feature]
		}
	}
	score, from, to = bestRun(sums)
	return score + m[bias], from, to
}

func bestRun(sums []float64) (best float64, from, to int) {
	for i := range sums {
		sum := 0.0
		for j := i; j < min(len(sums), i+MaxSentences); j++ {
			if sum += sums[j]; to == 0 || sum > best {
				best, from, to = sum, i, j+1
			}
		}
	}
	return best, from, to
}

// Parse reads lines of a weight, a tab and a feature. A line that starts with # is a comment.
func Parse(text string) (Model, error) {
	m := Model{}
	for line := range strings.Lines(text) {
		if line = strings.TrimRight(line, "\r\n"); line == "" || line[0] == '#' {
			continue
		}
		number, feature, _ := strings.Cut(line, "\t")
		weight, err := strconv.ParseFloat(number, 64)
		if err != nil || feature == "" {
			return nil, fmt.Errorf("%q is not a weight, a tab and a feature", line)
		}
		m[feature] = weight
	}
	return m, nil
}

// Write writes the model as Parse reads it, in the order of the features.
func (m Model) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	for _, feature := range slices.Sorted(maps.Keys(m)) {
		fmt.Fprintf(out, "%.2f\t%s\n", m[feature], feature)
	}
	return out.Flush()
}
