package catalogue

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// LockVersion is the format of the locks that this release reads and writes.
const LockVersion = 1

// Lock is the content of toolvigil.lock: the approved definitions of one
// environment. The doc tags are the source of its JSON Schema.
type Lock struct {
	Version     int                `json:"version" doc:"The format of this file."`
	Environment string             `json:"environment,omitempty" doc:"The deployment.environment.name that the approvals are for. Without it they are for all."` //nolint:lll // A tag cannot be split.
	Servers     map[string]*Server `json:"servers" doc:"The approved servers, by the name that the operator gave each."`

	heldSecrets bool
}

// HeldSecrets reports whether the file has secrets in a command or URL. They were masked
// as it was read, so saving the lock removes them.
func (l *Lock) HeldSecrets() bool { return l.heldSecrets }

// Server is what was approved of one server.
type Server struct {
	Origin
	Identity     Identity        `json:"identity,omitzero" doc:"What the server said that it was."`
	Digest       string          `json:"digest" doc:"The digest of the instructions and of all the tools' digests."`
	ApprovedBy   string          `json:"approved_by" doc:"Who last approved a change."`
	ApprovedAt   time.Time       `json:"approved_at" doc:"When they did."`
	Instructions string          `json:"instructions,omitempty" doc:"The server's instructions to the model."`
	Override     *Override       `json:"override,omitempty" doc:"Set if the instructions were approved although the scanner flagged them."`
	Tools        map[string]*Pin `json:"tools" doc:"The approved tools, by name."`
}

// Origin says where a catalogue came from. A zero field is unknown.
type Origin struct {
	Command  []string `json:"command,omitempty" doc:"The command that starts the server, with secrets masked."`
	URL      string   `json:"url,omitempty" doc:"The server's endpoint, with secrets masked."`
	Artifact string   `json:"artifact,omitempty" doc:"The digest of the server's program, package or image."`
}

// Pin is one approved definition.
type Pin struct {
	Digest     string         `json:"digest" doc:"The digest of the definition."`
	Override   *Override      `json:"override,omitempty" doc:"Set if the definition was approved although the scanner flagged it."`
	Definition jsontext.Value `json:"definition" doc:"The definition as the server wrote it."`
}

// Override records that flagged text was approved all the same.
type Override struct {
	Rules  []string `json:"rules" doc:"The scanner rules whose findings were accepted."`
	Reason string   `json:"reason" doc:"Why they were accepted."`
}

// Covers reports whether a rule's findings were accepted. A nil Override covers nothing.
func (o *Override) Covers(rule string) bool { return o != nil && slices.Contains(o.Rules, rule) }

// NewLock returns a lock that approves nothing yet.
func NewLock(environment string) *Lock {
	return &Lock{Version: LockVersion, Environment: environment, Servers: map[string]*Server{}}
}

// Governs reports whether the lock applies in an environment. It applies to an agent that states none, so that a
// forgotten attribute does not switch pins off.
func (l *Lock) Governs(environment string) bool {
	return l.Environment == "" || environment == "" || l.Environment == environment
}

// NewServer returns a catalogue as a lock would hold it, not yet approved. It
// fails if pages are missing, or if one name has two definitions.
func NewServer(list *List, origin Origin) (*Server, error) {
	if list.Cursor != "" {
		return nil, errors.New("the list ends with a nextCursor, so pages are missing: save them all in one file")
	}
	s := &Server{Origin: origin, Identity: list.Identity, Tools: make(map[string]*Pin, len(list.Tools))}
	if list.Instructions != nil {
		s.Instructions = *list.Instructions
	}
	for _, tool := range list.Tools {
		if twin := s.Tools[tool.Name]; twin != nil && twin.Digest != tool.Digest {
			return nil, fmt.Errorf(`two different tools are named "%s", so a call could mean either`, shown(tool.Name))
		}
		s.Tools[tool.Name] = &Pin{Digest: tool.Digest, Definition: tool.Definition}
	}
	s.Digest = s.toolsetDigest()
	return s, nil
}

// Approve stamps the server with its toolset digest, and with who and when.
func (s *Server) Approve(by string, at time.Time) {
	s.Digest, s.ApprovedBy, s.ApprovedAt = s.toolsetDigest(), by, at.UTC().Truncate(time.Second)
}

func (s *Server) toolsetDigest() string {
	digests := make(map[string]string, len(s.Tools))
	for name, pin := range s.Tools {
		digests[name] = pin.Digest
	}
	// Only invalid UTF-8 could fail, and these strings were read from valid JSON.
	text, _ := canonical(map[string]any{"instructions": s.Instructions, "tools": digests})
	return sum(text)
}

// InstructionsDigest identifies a server's instructions, for suppressions.
func InstructionsDigest(instructions string) string {
	return (&Server{Instructions: instructions}).toolsetDigest()
}

// verify checks that every digest is that of the text beside it.
func (s *Server) verify() error {
	if s == nil {
		return errors.New("its entry is empty")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		pin := s.Tools[name]
		if pin == nil {
			return fmt.Errorf(`tool "%s" has an empty entry`, shown(name))
		}
		tool, err := ParseTool(pin.Definition)
		switch {
		case err != nil:
			return fmt.Errorf(`tool "%s": %w`, shown(name), err)
		case tool.Name != name || tool.Digest != pin.Digest:
			return fmt.Errorf(`tool "%s" does not match its digest`, shown(name))
		}
	}
	if s.Digest != s.toolsetDigest() {
		return errors.New("its tools and instructions do not match its digest")
	}
	return nil
}
