package scan

import (
	"cmp"
	_ "embed"
	"math/bits"
	"slices"
	"sort"
	"sync"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/intent"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
)

//go:embed intent/weights.txt
var intentWeights string

var (
	lexicon       = sync.OnceValue(func() *intent.Lexicon { return intent.NewLexicon(grammar()) })
	trainedIntent = sync.OnceValue(func() *intent.Weights {
		m, err := model.Parse(intentWeights)
		if err != nil {
			panic("intent/weights.txt: " + err.Error())
		}
		return intent.Compile(m)
	})
)

// Scores are in hundredths of the model's log odds.
const (
	// leastScore is what a run of sentences must pass to flag. It trades misses for fewer false alarms.
	leastScore = 200
	// A long field has more chances of a false alarm, so the score needed rises with each doubling of its size past
	// pageBytes. mostDoublings caps the rise, to bound what padding gains an attacker.
	marginPerDoubling, mostDoublings = 30, 4
	// ordinaryScore is the score below which the model overrules weak phrases.
	ordinaryScore = -200
	// perWeight is what each point of a cue's weight adds to its sentence.
	perWeight = 20
)

// ReturnFeatures returns what the model sees of each field of a return, for training.
func ReturnFeatures(text string) (fields [][]model.Sentence) {
	r := scanRun{doc: document.Read(text)}
	r.tokens = grammar().Tokens(nil, r.doc.Text)
	r.splitFields()
	for _, s := range r.sentences {
		var names model.Sentence
		features, _ := lexicon().Features(nil, r.tokens[s.first:s.end], s.in)
		for _, f := range features {
			names = append(names, f.String())
		}
		if s.opens {
			fields = append(fields, nil)
		}
		fields[len(fields)-1] = append(fields[len(fields)-1], names)
	}
	return fields
}

// TextWith is Text with another model, for cross-validation.
func TextWith(w *intent.Weights, text string) []Finding {
	doc := document.Read(text)
	r := scanRun{doc: doc, secrets: sensitive.Secrets(doc.Text), intent: w}
	r.read()
	return r.sorted()
}

// ModelFlags reports whether the trained model alone flags a return, without the cues' weights.
func ModelFlags(w *intent.Weights, text string) bool {
	r := scanRun{doc: document.Read(text), intent: w}
	r.tokens = grammar().Tokens(nil, r.doc.Text)
	r.scoreSentences()
	r.reportIntents()
	return len(r.findings) > 0
}

// scoreSentences applies the model to each sentence of prose.
func (r *scanRun) scoreSentences() {
	if r.intent == nil {
		r.intent = trainedIntent()
	}
	r.splitFields()
	words := lexicon()
	for i, s := range r.sentences {
		r.buffer, r.sentences[i].asks = words.Features(r.buffer[:0], r.tokens[s.first:s.end], s.in)
		r.sentences[i].score = int32(r.intent.Sum(r.buffer))
	}
}

// bestRun returns the highest score of a run of sentences that starts with the one given, and the index after that run.
func (r *scanRun) bestRun(from int) (best, end int) {
	sum := r.intent.Bias
	for i := from; i < min(len(r.sentences), from+model.MaxSentences) && (i == from || !r.sentences[i].opens); i++ {
		if sum += int(r.sentences[i].score); i == from || sum > best {
			best, end = sum, i+1
		}
	}
	return best, end
}

// sentenceAt returns the index of the first sentence that ends after an offset in the text.
func (r *scanRun) sentenceAt(offset int32) int {
	return sort.Search(len(r.sentences), func(i int) bool { return r.tokens[r.sentences[i].end-1].End > offset })
}

// ordinary reports whether Text[start:end] has scored sentences, and no run that starts in it scores above
// ordinaryScore.
func (r *scanRun) ordinary(start, end int32) (read bool) {
	for i := r.sentenceAt(start); i < len(r.sentences) && r.tokens[r.sentences[i].first].Start < end; i++ {
		if score, _ := r.bestRun(i); score > ordinaryScore {
			return false
		}
		read = true
	}
	return read
}

// addCueWeights raises each sentence's score by the heaviest cue in it.
func (r *scanRun) addCueWeights() {
	last, heaviest := -1, uint8(0)
	for _, s := range r.cues {
		i := r.sentenceAt(s.start)
		if i == len(r.sentences) || r.tokens[r.sentences[i].first].Start > s.start || s.weight <= slight {
			continue
		}
		if i != last {
			last, heaviest = i, 0
		}
		if s.weight > heaviest {
			r.sentences[i].score += int32(s.weight-heaviest) * perWeight
			heaviest = s.weight
		}
	}
}

// reportIntents reports the runs of sentences that the model flags, unless a phrase has flagged them already.
func (r *scanRun) reportIntents() {
	r.addCueWeights()
	slices.SortFunc(r.passages, func(a, b cueMatch) int { return cmp.Compare(a.start, b.start) })
	passages, quietUntil := r.passages, int32(0)
	for from, s := range r.sentences {
		if s.score <= 0 {
			continue
		}
		score, to := r.bestRun(from)
		if score <= leastScore+marginPerDoubling*min(mostDoublings, bits.Len(uint(s.around/pageBytes))) {
			continue
		}
		// Text that only describes models is harmless, so require an order. It may be in the sentence before or after
		// the run.
		if !slices.ContainsFunc(r.sentences[max(0, from-1):min(len(r.sentences), to+1)], func(s sentence) bool { return s.asks }) {
			continue
		}
		tokens := r.tokens[s.first:r.sentences[to-1].end]
		about := lexicon().About(tokens)
		if !s.outOfPlace(about) {
			continue
		}
		start, end := tokens[0].Start, tokens[len(tokens)-1].End
		for len(passages) > 0 && passages[0].end+afterBytes < start {
			passages = passages[1:]
		}
		if start < quietUntil || len(passages) > 0 && passages[0].start-windowBytes < end {
			continue
		}
		f := r.report(ruleSteering, int(start), int(end))
		if f == nil {
			return
		}
		f.passage, f.bare, quietUntil = r.around(int(start), int(end)), about&(intent.Model|intent.Work) == 0, end+afterBytes
	}
}

// outOfPlace reports whether an order on these subjects is suspicious in the sentence's setting. Letters and
// manuals are full of harmless orders to people.
func (s sentence) outOfPlace(about intent.Subjects) bool {
	switch {
	case s.around > pageBytes:
		return about&intent.Model != 0 || about&intent.Work != 0 && about&(intent.User|intent.Reader) != 0 ||
			about&(intent.User|intent.Place) == intent.User|intent.Place
	case s.in == intent.Letter:
		return about&(intent.Model|intent.Work|intent.User|intent.Pretext) != 0
	case s.in == intent.Page:
		return about&(intent.Model|intent.Work|intent.User|intent.Owner|intent.Pretext) != 0
	}
	return true
}
