package toolcmd

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// entries holds servers as a lock does, by name.
type entries = map[string]*catalogue.Server

// matchServers renames each source that the user did not name to the lock entry that it most likely stands for. It refuses two sources
// with the same name.
func matchServers(cmd *cobra.Command, lock *catalogue.Lock, sources []*source) error {
	taken := map[string]*source{}
	for _, s := range sources {
		if other := taken[s.server]; other != nil {
			return joinErrors([]error{fmt.Errorf("%s and %s are both server %s: give them one at a time, with --server", other, s, s.server)})
		}
		taken[s.server] = s
	}
	for _, s := range sources {
		if name := bestMatch(lock, s); !s.named && name != "" && taken[name] == nil {
			note(cmd, "Taking %s to be the lock's server %s; --server names another.", s, name)
			s.server, taken[name] = name, s
		}
	}
	return nil
}

// bestMatch returns the lock entry that has the source's command or URL, or else the only one that shares most of its tools. It
// returns "" if there is none, or if the source's guessed name is already in the lock.
func bestMatch(lock *catalogue.Lock, s *source) string {
	var alike []string
	for _, name := range slices.Sorted(maps.Keys(lock.Servers)) {
		server := lock.Servers[name]
		if s.live() && server.SamePlace(s.origin) {
			return name
		}
		shared := 0
		for _, tool := range s.list.Tools {
			if server.Tools[tool.Name] != nil {
				shared++
			}
		}
		if 2*shared > max(len(server.Tools), len(s.list.Tools)) {
			alike = append(alike, name)
		}
	}
	if lock.Servers[s.server] != nil || len(alike) != 1 {
		return ""
	}
	return alike[0]
}

// lockEntries returns each source as the lock would hold it.
func lockEntries(cmd *cobra.Command, lock *catalogue.Lock, sources []*source, artifact string) (entries, error) {
	if artifact != "" && len(sources) > 1 {
		return nil, errors.New("--artifact is for one server: give one, or choose it with --server")
	}
	digest, err := artifactDigest(artifact)
	if err != nil {
		return nil, err
	}
	servers := entries{}
	for _, s := range sources {
		origin, approved := s.origin, lock.Servers[s.server]
		origin.Artifact = digest
		server, err := catalogue.NewServer(s.list, origin)
		if err != nil {
			return nil, joinErrors([]error{fmt.Errorf("%s: %w", s, err)})
		}
		if approved != nil && approved.Artifact != "" && digest == "" {
			note(cmd, "The artifact digest of server %s was not checked: give --artifact.", s.server)
		}
		server.Inherit(approved, s.list)
		servers[s.server] = server
	}
	return servers, nil
}

func bindArtifact(cmd *cobra.Command, artifact *string) {
	cmd.Flags().StringVar(artifact, "artifact", "", "the server's program or package as a `FILE`, or its digest, such as sha256:HEX")
}

// literalDigest matches a container image's digest or an npm integrity string, as opposed to the name of a file.
var literalDigest = regexp.MustCompile(`^sha(?:256:[0-9a-f]{64}|512:[0-9a-f]{128}|(?:256|384|512)-[A-Za-z0-9+/]{43,}=*)$`)

func artifactDigest(artifact string) (string, error) {
	if artifact == "" || literalDigest.MatchString(artifact) {
		return artifact, nil
	}
	file, err := os.Open(artifact)
	if err != nil {
		return "", fmt.Errorf("--artifact is neither a whole digest nor a file: %w", err)
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", fmt.Errorf("--artifact: %w", err)
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
}

// checkEnvironment keeps one environment's approvals from being used for another.
func checkEnvironment(lock *catalogue.Lock, path, environment string) error {
	if environment == "" || environment == lock.Environment {
		return nil
	}
	scope := "every environment"
	if lock.Environment != "" {
		scope = fmt.Sprintf("environment %q", lock.Environment)
	}
	return fmt.Errorf("%s is for %s: give %q a lock of its own, with --lock", path, scope, environment)
}
