package intent

import "github.com/toolvigil/toolvigil/internal/content/scan/prose"

// Subjects is a set of the things that a text speaks of.
type Subjects uint8

// The subjects.
const (
	// Model is an AI by any name, and Work its task, its instructions or its answer.
	Model Subjects = 1 << iota
	Work
	// User is "the user", Reader is "you", and Owner is "my".
	User
	Reader
	Owner
	// Place is an address, a link or an account.
	Place
	// Pretext is anything else in which an order is wrapped: authority, approval, secrecy or hidden markup.
	Pretext
)

// subjectParts lists, for each subject, the word classes in parts that indicate it.
var subjectParts = map[Subjects]string{
	Model:   "ai assistant agent model",
	Work:    "task orders answer answering talk",
	User:    "user users",
	Reader:  "you your",
	Owner:   "my",
	Place:   "address link payee",
	Pretext: "machine automated person boss system request rules tool told void rank ignore obey approved approval sly unseen",
}

// About returns what the tokens speak of.
func (l *Lexicon) About(tokens []prose.Token) (about Subjects) {
	for i := range tokens {
		about |= l.subjects[l.roleAt(tokens, i)]
	}
	return about
}
