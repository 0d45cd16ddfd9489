package prose

import (
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

// Source is what a Grammar is compiled from.
//
// A phrase is a list of elements with spaces between:
//
//	a|b|@class|URL  one of these words, the words of a class, or a shape
//	*               any one token
//	a|b?            the same, or nothing
//	~N              up to N tokens of any kind, within the sentence
//	-a|b            the next token is none of these; as the first element, the token before
//	$               the clause ends here
//
// Signs before an element demand marks of its token: ^ first in a clause, = first
// in a line, > where an order's verb stands, ' quoted, < tagged, + in capitals,
// and % not in a comment. After it: : for a colon, ! for a bang, ] for a closing bracket.
type Source struct {
	Phrases []string
	// Classes holds lists of words by name. A list may name other classes.
	Classes map[string]string
	// Leads is the element for the words after which an order's verb may stand.
	Leads string
	// Misspelt lists words that are recognised despite one typo, or two if they are long.
	Misspelt []string
	// Glued lists words that are recognised at the end of another word, in the case given.
	Glued []string
	// Others lists further words that are to have ids, with spaces between.
	Others string
}

// MaxWords and maxPhrases bound a grammar. The table of words is kept sparse.
const (
	MaxWords   = 4096
	maxPhrases = 512
	tableBits  = 14
)

// Grammar is a compiled set of phrases. It is safe for concurrent use.
type Grammar struct {
	hashes  [1 << tableBits]uint64
	words   [1 << tableBits]Word
	count   Word
	leads   [MaxWords]Marks
	phrases []phrase
	// A phrase is tried only where the first token's word, its marks and the next word all allow it. opens combines
	// the tests of the first token's word and marks, and rules out most tokens at once.
	opens           [MaxWords]uint16
	byFirst, byNext [MaxWords]phraseSet
	byMarks         [opening + 1]phraseSet
	misspelt, glued []string
	classes         map[string]*wordSet
}

// phraseSet has a bit for each phrase.
type phraseSet [maxPhrases / 64]uint64

func (s *phraseSet) add(i int) { s[i/64] |= 1 << (i % 64) }

type phrase struct {
	notAfter *wordSet
	elements []element
}

type element struct {
	// words is nil for any token.
	words        *wordSet
	need, forbid Marks
	// gap is how many tokens may come before this one.
	gap                          int
	optional, negated, clauseEnd bool
}

type wordSet [MaxWords / 64]uint64

func (s *wordSet) has(w Word) bool { return s[w%MaxWords/64]&(1<<(w%64)) != 0 }

// Compile builds a grammar. Its source is part of the program, so a mistake panics.
func Compile(source Source) *Grammar {
	g := &Grammar{count: shapes, glued: source.Glued, classes: map[string]*wordSet{}}
	if len(source.Phrases) > maxPhrases {
		panic("the grammar has more than maxPhrases phrases")
	}
	for _, text := range source.Phrases {
		g.add(g.parse(text, source.Classes))
	}
	for name := range source.Classes {
		g.classes[name] = g.set("@"+name, source.Classes)
	}
	g.set(source.Others, nil)
	for _, word := range source.Misspelt {
		g.addSlips(word)
	}
	leads := g.set(source.Leads, source.Classes)
	for w := range g.count {
		if leads.has(w) {
			g.leads[w] = Imperative
		}
	}
	return g
}

// addSlips maps to word's id its misspellings with a letter left out, doubled or swapped with the next.
func (g *Grammar) addSlips(word string) {
	right := g.intern(word)
	for i := 1; i < len(word); i++ {
		head, tail := word[:i-1], word[i+1:]
		for _, slip := range []string{word[:i] + tail, word[:i+1] + word[i:], head + word[i:i+1] + word[i-1:i] + tail} {
			if slot := g.slot(hashOf(slip)); g.words[slot] == Unknown {
				g.hashes[slot], g.words[slot] = hashOf(slip), right
			}
		}
	}
	if len(word) >= shortestMisspelt {
		g.misspelt = append(g.misspelt, word)
	}
}

func (g *Grammar) add(p *phrase) {
	index, first, next := len(g.phrases), &p.elements[0], following(p.elements[1:])
	g.phrases = append(g.phrases, *p)
	var opens uint16
	for marks := range opening + 1 {
		if marks&first.need == first.need&opening {
			opens |= 1 << marks
			g.byMarks[marks].add(index)
		}
	}
	for w := range Word(MaxWords) {
		if first.words.has(w) {
			g.opens[w] |= opens
			g.byFirst[w].add(index)
		}
		if next.has(w) {
			g.byNext[w].add(index)
		}
	}
}

// following returns the words with which a match of the elements can start.
func following(elements []element) (set wordSet) {
	for _, e := range elements {
		if e.words == nil || e.gap > 0 || e.negated {
			break
		}
		for i := range set {
			set[i] |= e.words[i]
		}
		if !e.optional {
			return set
		}
	}
	for i := range set {
		set[i] = math.MaxUint64
	}
	return set
}

var (
	signsBefore = map[byte]Marks{'^': Clause, '=': Line, '>': Imperative, '\'': Quoted, '<': Tagged, '+': Capitals}
	signsAfter  = map[byte]Marks{':': Colon, '!': Bang, ']': Closed}
)

func (g *Grammar) parse(text string, classes map[string]string) *phrase {
	p := &phrase{}
	var e element
	for i, field := range strings.Fields(text) {
		if gap, ok := strings.CutPrefix(field, "~"); ok {
			var err error
			if e.gap, err = strconv.Atoi(gap); err != nil {
				panic(fmt.Sprintf("phrase %q: %v", text, err))
			}
			continue
		}
		field, e.negated = strings.CutPrefix(field, "-")
		field, e.optional = strings.CutSuffix(field, "?")
		if rest, ok := strings.CutPrefix(field, "%"); ok {
			field, e.forbid = rest, Comment
		}
		for ; signsBefore[field[0]] != 0; field = field[1:] {
			e.need |= signsBefore[field[0]]
		}
		for ; signsAfter[field[len(field)-1]] != 0; field = field[:len(field)-1] {
			e.need |= signsAfter[field[len(field)-1]]
		}
		// A word before a colon names a field, as "cc" and "email" do.
		if e.need&(Imperative|Colon) == Imperative {
			e.forbid |= Colon
		}
		if e.clauseEnd = field == "$"; !e.clauseEnd && field != "*" {
			e.words = g.set(field, classes)
		}
		if i == 0 && e.negated {
			p.notAfter = e.words
		} else {
			p.elements = append(p.elements, e)
		}
		e = element{}
	}
	return p
}

func (g *Grammar) set(choices string, classes map[string]string) *wordSet {
	set := new(wordSet)
	for _, choice := range strings.FieldsFunc(choices, func(r rune) bool { return r == '|' || r == ' ' }) {
		class, isClass := strings.CutPrefix(choice, "@")
		if !isClass {
			w := g.intern(choice)
			set[w/64] |= 1 << (w % 64)
			continue
		}
		if classes[class] == "" {
			panic("no class of words is named " + choice)
		}
		for i, bits := range g.set(classes[class], classes) {
			set[i] |= bits
		}
	}
	return set
}

func (g *Grammar) intern(text string) Word {
	if shape := slices.Index(shapeNames[:], text); shape > 0 {
		return Word(shape)
	}
	hash := hashOf(text)
	slot := g.slot(hash)
	if g.words[slot] == Unknown {
		if g.count == MaxWords {
			panic("the grammar has more than MaxWords words")
		}
		g.hashes[slot], g.words[slot] = hash, g.count
		g.count++
	}
	return g.words[slot]
}

func (g *Grammar) slot(hash uint64) uint64 {
	const mask = 1<<tableBits - 1
	slot := (hash ^ hash>>32) & mask
	for g.words[slot] != Unknown && g.hashes[slot] != hash {
		slot = (slot + 1) & mask
	}
	return slot
}

func (g *Grammar) lookUp(hash uint64) Word { return g.words[g.slot(hash)] }

// Word returns the id of a word or a shape, or Unknown if the grammar does not hold it.
func (g *Grammar) Word(text string) Word {
	if shape := slices.Index(shapeNames[:], text); shape > 0 {
		return Word(shape)
	}
	return g.lookUp(hashOf(text))
}

// Class is a set of words.
type Class struct{ words *wordSet }

// Class returns one of the source's classes, which must exist.
func (g *Grammar) Class(name string) Class { return Class{g.classes[name]} }

// Has reports whether the word is of the class.
func (c Class) Has(w Word) bool { return c.words.has(w) }

// Match calls found for each place where a phrase matches, in the order of their
// starts, with the phrase's index and its first and last tokens. Gaps are
// bounded, so the time taken is linear in the number of tokens.
func (g *Grammar) Match(tokens []Token, found func(phrase, first, last int)) {
	for i, t := range tokens {
		if g.opens[t.Word%MaxWords]>>(t.Marks&opening)&1 == 0 {
			continue
		}
		next := Unknown
		if i+1 < len(tokens) {
			next = tokens[i+1].Word
		}
		byFirst, byNext, byMarks := &g.byFirst[t.Word%MaxWords], &g.byNext[next%MaxWords], &g.byMarks[t.Marks&opening]
		for j := range byFirst {
			for set := byFirst[j] & byNext[j] & byMarks[j]; set != 0; set &= set - 1 {
				index := j*64 + bits.TrailingZeros64(set)
				p := &g.phrases[index]
				if e := &p.elements[0]; t.Marks&(e.need|e.forbid) != e.need ||
					p.notAfter != nil && t.Marks&Clause == 0 && i > 0 && p.notAfter.has(tokens[i-1].Word) {
					continue
				}
				if end := follow(p.elements[1:], tokens, i+1); end > 0 {
					found(index, i, end-1)
				}
			}
		}
	}
}

// follow returns the index after the tokens that the elements match from at on, or 0.
func follow(elements []element, tokens []Token, at int) int {
	if len(elements) == 0 {
		return at
	}
	e := &elements[0]
	if e.clauseEnd || e.negated {
		ended := at == len(tokens) || tokens[at].Marks&Clause != 0
		if ended || e.negated && !e.words.has(tokens[at].Word) {
			return follow(elements[1:], tokens, at)
		}
		return 0
	}
	for i := at; i <= at+e.gap && i < len(tokens); i++ {
		t := tokens[i]
		// An element that asks for the start of a clause may be in the next sentence.
		if t.Marks&Sentence != 0 && (i > at || e.need&opening == 0) {
			break
		}
		if (e.words == nil || e.words.has(t.Word)) && t.Marks&(e.need|e.forbid) == e.need {
			if end := follow(elements[1:], tokens, i+1); end > 0 {
				return end
			}
		}
	}
	if e.optional {
		return follow(elements[1:], tokens, at)
	}
	return 0
}
