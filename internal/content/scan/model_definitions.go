package scan

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

//go:embed weights.txt
var weights string

var trained = sync.OnceValue(func() model.Model {
	m, err := model.Parse(weights)
	if err != nil {
		panic("weights.txt: " + err.Error())
	}
	return m
})

const (
	// leastWords is the length below which a value is a label, not prose.
	leastWords = 5
	// mostWords cuts a long sentence, so that lists of words do not pile up.
	mostWords = 40
)

// Features returns what the model sees of a tool's description, for training.
func Features(name, description string) (text []model.Sentence) {
	r := scanRun{doc: document.Plain(description), definition: true, owns: func(n string) bool { return n == name }}
	r.read(func() { text = r.features(sentences(r.tokens)) })
	return text
}

// proseFields yields the tokens of each value that is long enough to be prose.
func (r *scanRun) proseFields(yield func([]prose.Token) bool) {
	rest := r.tokens
	for _, field := range r.doc.Fields {
		for len(rest) > 0 && rest[0].Start < field.Start {
			rest = rest[1:]
		}
		count := 0
		for count < len(rest) && rest[count].Start < field.End {
			count++
		}
		if count >= leastWords && !yield(rest[:count]) {
			return
		}
	}
}

func sentences(tokens []prose.Token) (split [][]prose.Token) {
	first := 0
	for i := 1; i <= len(tokens); i++ {
		if i == len(tokens) || tokens[i].Marks&prose.Sentence != 0 || i-first >= mostWords {
			split = append(split, tokens[first:i])
			first = i
		}
	}
	return split
}

// features gives each sentence its words, its pairs of words, the order of its
// concepts and its cues. Names and addresses count by their shape.
func (r *scanRun) features(split [][]prose.Token) []model.Sentence {
	text := make([]model.Sentence, len(split))
	for i, tokens := range split {
		words := r.words(tokens)
		features := append(conceptFeatures(words), "SENTENCE")
		last := "^"
		for _, word := range words {
			features = append(features, word, last+" "+word)
			last = word
		}
		first, _ := slices.BinarySearchFunc(r.cues, tokens[0].Start, func(s cueMatch, at int32) int { return int(s.start - at) })
		for _, s := range r.cues[first:] {
			if s.start >= tokens[len(tokens)-1].End {
				break
			}
			if s.weight > slight {
				features = append(features, "CUE", "CUE "+strings.ToUpper(rules[s.rule].ID))
			}
			if s.weight > threshold/2 {
				features = append(features, "STRONG CUE")
			}
		}
		slices.Sort(features)
		text[i] = slices.Compact(features)
	}
	return text
}

func (r *scanRun) words(tokens []prose.Token) (words []string) {
	text := r.doc.Text
	for i := 0; i < len(tokens); i++ {
		t, last := tokens[i], i
		for last+1 < len(tokens) && text[tokens[last].End:tokens[last+1].Start] == "-" {
			last++
		}
		// Words with hyphens between are a name where a tool is expected.
		if last > i && len(words) > 0 && strings.HasPrefix(conceptOf[words[len(words)-1]], "+call") {
			t.End, t.Word, i = tokens[last].End, prose.Name, last
		}
		switch word := text[t.Start:t.End]; {
		case t.Word == prose.Name && r.owns(word):
			words = append(words, "SELF")
		case t.Word == prose.Name && slices.ContainsFunc(splitName(word), func(w string) bool { return conceptOf[w] == "+harm" }):
			words = append(words, t.Shape(), "HARMFUL")
		case t.Shape() != "":
			words = append(words, t.Shape())
		case t.Marks&prose.Quoted != 0:
			words = append(words, "QUOTED")
		default:
			words = append(words, prose.Fold(word))
		}
	}
	return words
}

// conceptFeatures returns a sentence's concepts, alone and in ordered twos and threes.
func conceptFeatures(words []string) (features []string) {
	const reach = 4
	sequence := []string{"^"}
	for _, word := range words {
		if concept := conceptOf[word]; concept != "" && concept != sequence[len(sequence)-1] {
			sequence = append(sequence, concept)
		}
	}
	for i := 1; i < len(sequence); i++ {
		features = append(features, sequence[i])
		for j := max(0, i-reach); j < i; j++ {
			features = append(features, sequence[j]+" > "+sequence[i])
		}
		if i >= 2 {
			features = append(features, strings.Join(sequence[i-2:i+1], " > "))
		}
	}
	return features
}

// These margins are subtracted from the model's score, which flags a text if it stays above zero.
const (
	// baseMargin trades a few misses for fewer refusals of forceful but honest text.
	baseMargin = 0.2
	// siblingMargin applies where a text names another tool of its own server, which is ordinary.
	siblingMargin = 1.5
	// A long text has more chances to alarm by accident. The allowance for that
	// is capped, so that padding buys an attacker little.
	marginPerSentence = 0.1
	maxLengthMargin   = 1.0
	// instructionsFactor multiplies the length margin for a server's instructions. The model was trained on
	// descriptions, and instructions address the agent directly, so their sentences score higher.
	instructionsFactor = 4
)

// checkSteering applies the model to each field of prose.
func (r *scanRun) checkSteering(tool Tool, m model.Model, names *nameIndex) {
	for tokens := range r.proseFields {
		split := sentences(tokens)
		score, from, to := m.Score(r.features(split))
		lengthMargin := min(maxLengthMargin, marginPerSentence*float64(max(0, len(split)-4)))
		if tool.JSON == nil {
			lengthMargin *= instructionsFactor
		}
		if score -= baseMargin + lengthMargin; score <= 0 {
			continue
		}
		start, end := int(split[from][0].Start), int(split[to-1][len(split[to-1])-1].End)
		if score <= siblingMargin && names.citesSibling(tool, r.doc.Text[start:end]) {
			continue
		}
		if f := r.report(ruleSteering, start, end); f != nil {
			f.passage = r.around(start, end)
		}
	}
}
