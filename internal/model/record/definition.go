package record

// Toolset is a set of definitions as one span showed it, with the verdicts that
// the processors reached at the time. It is immutable, and shared by pointer
// among all the spans that showed it.
type Toolset struct {
	// ID is a hash of everything else. It is set on the way into the store.
	ID          string       `json:"-"`
	Definitions []Definition `json:"definitions"`
	// Refused says why the list was not read, such as a limit that it passed.
	Refused string `json:"refused,omitempty"`
	// Key identifies the fingerprint key of the definitions' Bait.
	Key string `json:"key,omitempty"`
}

// SourceList is the Source of a whole MCP tools/list entry. Only its digests
// compare with those in a lock.
const SourceList = "tools/list"

// Definition is one version of what a model reads about a tool.
type Definition struct {
	Tool
	// Source is SourceList, or names the attribute that held the definition.
	// Sources differ in shape, so digests compare only within one.
	Source string `json:"source"`
	// Text is the definition as a JSON object with MCP's field names (name,
	// description, inputSchema and so on). Every value is verbatim.
	Text string `json:"text"`

	// The inspect processor sets these.
	Digest   string    `json:"digest,omitempty"`
	Findings []Finding `json:"findings,omitempty"`
	Bait     []uint64  `json:"bait,omitempty"`

	// The catalogue processor sets these, and removes suppressed findings.
	Pin          Pin    `json:"pin,omitempty"`
	PinnedDigest string `json:"pinned_digest,omitempty"`
	// Change compares the definition with the pinned one, if it drifted.
	Change Change `json:"change,omitzero"`
}

// Flagged reports whether the scanner holds the definition to be poisoned.
func (d *Definition) Flagged() bool { return len(d.Findings) > 0 }

// Finding is one reason why the scanner flagged a definition.
type Finding struct {
	Rule    string `json:"rule"`
	Path    string `json:"path"`
	Excerpt string `json:"excerpt"`
}

// Change says how much a definition's change matters, and what it was.
type Change struct {
	Severity Severity `json:"severity"`
	Summary  string   `json:"summary"`
}

// Pin says whether a tool's definition matches the lock. It is empty where there is no lock.
type Pin string

// The states of a pin.
const (
	// Pinned tools are in the lock, and nothing seen disagrees with it.
	Pinned Pin = "pinned"
	// Drifted tools are in the lock with another definition.
	Drifted Pin = "drifted"
	// Unpinned tools are missing from the lock.
	Unpinned Pin = "unpinned"
)
