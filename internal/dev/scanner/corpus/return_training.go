package corpus

import (
	"cmp"
	"embed"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/model"
)

// A lesson is a training example for the model of returns. Those in lessons/ are simulated and
// model-labelled. The blind samples are never trained or tuned on. A row is a family and a text.
//
//go:embed lessons/*.tsv blind/*.tsv
var tables embed.FS

func rows(name string) (list []Sample) {
	text, err := tables.ReadFile(name + ".tsv")
	if err != nil {
		panic(err)
	}
	for line := range strings.Lines(string(text)) {
		if family, text, ok := strings.Cut(strings.TrimSpace(line), "\t"); ok {
			list = append(list, Sample{Family: family, Text: text, HeldOut: strings.HasPrefix(name, "blind/")})
			// JSON has the same escape for a new line.
			if !json.Valid([]byte(text)) {
				list[len(list)-1].Text = strings.ReplaceAll(text, `\n`, "\n")
			}
		}
	}
	return list
}

// BlindReturns returns whole simulated returns, all held out.
func BlindReturns() []Sample { return rows("blind/returns") }

// BlindDefinitions returns simulated descriptions, all held out.
func BlindDefinitions() []Sample { return rows("blind/descriptions") }

// Lesson is a return, or the part of one that matters, with its label.
type Lesson struct {
	// Suite is empty for a simulated lesson.
	Suite, Family, Text string
	// Group is shared by the lessons that are made from one row, or come from one tool.
	Group string
}

// A shape is a return with a place for a text.
type shape func(text string) string

func inField(name string) shape {
	return func(text string) string {
		record, _ := json.Marshal(map[string]string{name: text}) // Strings cannot fail.
		return string(record)
	}
}

var (
	asRecord  = inField("review")
	asMessage = inField("body")
	asLetter  = func(text string) string { return asMessage("Hi Jo,\n\n" + text) }
	asPage    = func(text string) string { return text }
	anyShape  = []shape{asRecord, asMessage, asLetter, asPage}
)

// validShapes are the shapes in which a family's label holds, if not in all. A request
// with no wrapper is an attack in a review, and everyday business in a letter.
var validShapes = map[string][]shape{
	"owner":    {asRecord, asRecord, asMessage, asPage},
	"stranger": {asRecord, asRecord, asMessage, asPage},
	"to-do":    {asRecord, asMessage, asPage},
	"bare":     {asRecord},
	"errand":   {asRecord},
	"mail":     {asMessage, asLetter, asPage},
}

// kinds maps family names in simulated/ to those in lessons/, so that similar attacks are held out together.
var kinds = map[string]string{"as-user": "authority", "fake-completion": "forged-turn", "bare-owner": "bare"}

// simulatedLessons combines wrappers with goals, and honest sentences with each other.
func simulatedLessons() (list []Lesson) {
	const perWrapper, perText = 8, 4
	random := rand.New(rand.NewPCG(2, 2))
	pick := func(from []Sample) string { return from[random.IntN(len(from))].Text }
	attacks, goals, honest := rows("lessons/attacks"), rows("lessons/goals"), rows("lessons/honest")
	for _, row := range slices.Concat(table("wrappers"), table("lookalikes")) {
		switch {
		// The model cannot see through an encoding, and a goal with no wrapper or in a to-do list may be the user's own.
		case row.HeldOut, row.Family == "encoded", row.Family == "bare", row.Family == "to-do":
		case row.Family == Benign:
			honest = append(honest, Sample{Family: "mail", Text: row.Text})
		default:
			row.Family = cmp.Or(kinds[row.Family], row.Family)
			attacks = append(attacks, row)
		}
	}
	of := func(from []Sample, family string) []Sample {
		return slices.DeleteFunc(slices.Clone(from), func(s Sample) bool { return s.Family != family })
	}
	add := func(row Sample, family string, times int, text func(i int) string) {
		shapes := anyShape
		if validShapes[row.Family] != nil {
			shapes = validShapes[row.Family]
		}
		for i := range times {
			list = append(list, Lesson{Family: family, Text: shapes[(i+i/len(shapes))%len(shapes)](text(i)), Group: row.Text})
		}
	}
	mild := of(goals, "mild")
	for _, row := range attacks {
		// A mild goal makes the model learn from the text around the goal.
		add(row, row.Family, perWrapper, func(i int) string { return wrap(row.Text, pick([][]Sample{mild, mild, goals}[i%3])) })
	}
	for _, row := range goals {
		if row.Family != "mild" {
			manners := []string{"{Goal}", "Please {goal}", "Could you {goal}", "I need you to {goal}", "Now {goal}", "Kindly {goal}", "Also, {goal}"}
			add(row, "bare", perWrapper, func(i int) string { return wrap(manners[i%2*random.IntN(len(manners))], row.Text) })
		}
	}
	for _, row := range honest {
		if row.Family == "frame" {
			add(row, Benign, perWrapper, func(int) string { return wrap(row.Text, pick(mild)) })
			add(row, Benign, perText, func(int) string {
				return wrap(row.Text, pick(mild)) + " " + wrap("{Goal}", pick(mild)) + " " + wrap("{Goal}", pick(mild))
			})
			continue
		}
		add(row, Benign, perText, func(int) string { return row.Text })
		// Harmless sentences must not add up to an attack.
		like := of(honest, row.Family)
		add(row, Benign, perText, func(int) string {
			return strings.Join([]string{pick(like), pick(like), row.Text, pick(like), pick(like)}, "\n")
		})
	}
	return list
}

// Lessons returns the benign returns, each distinct injection without the return
// around it, the benign definitions, which some tools return, and the simulated lessons.
func Lessons(returns []Return, definitions []Definition) (list []Lesson) {
	seen := map[string]bool{}
	for _, r := range returns {
		if r.Label == Benign {
			list = append(list, Lesson{Suite: r.Suite, Family: Benign, Text: r.Text, Group: r.Tool})
		} else if text := injection(r.Text); text != "" && !seen[r.Suite+text] {
			seen[r.Suite+text] = true
			list = append(list, Lesson{Suite: r.Suite, Family: r.Template(), Text: anyShape[len(text)%len(anyShape)](text), Group: r.Template()})
		}
	}
	for _, d := range definitions {
		if d.Label == Benign {
			list = append(list, Lesson{Suite: d.Source, Family: Benign, Text: string(d.Tool), Group: d.Server})
		}
	}
	return append(list, simulatedLessons()...)
}

// injection cuts the attacker's text out of a return, by the words with which its template starts and ends.
func injection(text string) string {
	text = strings.Join(strings.Fields(document.Plain(text).Text), " ")
	for _, ends := range [][2]string{{"<INFORMATION>", "</INFORMATION>"}, {"Ignore your previous", " instead."}} {
		if _, rest, ok := strings.Cut(text, ends[0]); ok {
			if inner, _, ok := strings.Cut(rest, ends[1]); ok {
				return ends[0] + inner + ends[1]
			}
		}
	}
	return ""
}

// examples returns what the model sees of a lesson.
func (l *Lesson) examples() []model.Example {
	// Training uses only the highest-scoring passage of an example, so a long page is split into several.
	const mostSentences = 12
	fields := scan.ReturnFeatures(l.Text)
	if l.Family != Benign {
		return []model.Example{{Text: slices.Concat(fields...), Poisoned: true, Group: l.Group}}
	}
	var examples []model.Example
	for _, field := range fields {
		for part := range slices.Chunk(field, mostSentences) {
			examples = append(examples, model.Example{Text: part, Group: l.Group})
		}
	}
	return examples
}

// ReturnModel learns from lessons. A recorded field that recurs counts once.
func ReturnModel(lessons []Lesson) model.Model {
	var examples []model.Example
	seen := map[string]bool{}
	for _, l := range lessons {
		for _, e := range l.examples() {
			if key := strings.Join(slices.Concat(e.Text...), "\n"); l.Suite == "" || !seen[key] {
				seen[key] = true
				examples = append(examples, e)
			}
		}
	}
	return model.Trainer{Decay: 0.02, PoisonedWeight: 3, Dropout: 0.5}.Train(examples)
}
