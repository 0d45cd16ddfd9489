package guardcmd

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
	"github.com/toolvigil/toolvigil/internal/mcp/proxy"
)

// envOuterConfig passes the path of --mcp-config to the servers in it, so that a guard among them can
// tell that the file lists the guard itself. It would otherwise start guards without end.
const envOuterConfig = "TOOLVIGIL_GUARD_CONFIG"

func (c *command) servers(args []string, lock *catalogue.Lock) ([]proxy.Server, error) {
	switch given := slices.DeleteFunc([]bool{len(args) > 0, c.url != "", c.config != ""}, func(b bool) bool { return !b }); {
	case len(given) != 1:
		return nil, errors.New("give one of -- COMMAND, --url URL and --mcp-config FILE")
	case len(c.headers) > 0 && c.url == "":
		return nil, errors.New("--header goes with --url")
	case c.timeout < 0:
		return nil, errors.New("--timeout must be more than zero")
	}
	targets, err := c.targets(args)
	if err != nil {
		return nil, err
	}
	stated, err := c.statedArtifacts(targets)
	if err != nil {
		return nil, err
	}
	pinned := cmp.Or(lock, &catalogue.Lock{}).Servers
	var servers []proxy.Server
	for _, t := range targets {
		server := proxy.Server{Target: t, Rename: func(claimed string) string { return chooseName(pinned, t.Origin(), claimed) }}
		// If the server's name is known before it starts, its artifact digest can be checked before it runs.
		server.Name = cmp.Or(t.Name, nameByOrigin(pinned, t.Origin()))
		server.Artifact = func(name string) string {
			if digest := stated[t.Name]; digest != "" || pinned[name] == nil || pinned[name].Artifact == "" {
				return digest
			}
			return findArtifact(t, pinned[name].Artifact)
		}
		server.Pinned = func(name string) []string {
			return slices.Collect(maps.Keys(cmp.Or(pinned[name], &catalogue.Server{}).Tools))
		}
		servers = append(servers, server)
	}
	return servers, nil
}

func (c *command) targets(args []string) ([]discover.Target, error) {
	if c.config != "" {
		return c.configured()
	}
	t := discover.Target{Name: c.server, Command: args, URL: c.url, Env: map[string]string{}, Headers: map[string]string{}}
	// The client chose this environment for the server, not knowing of the guard.
	// Target.Cmd takes the guard's own credentials out of it.
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); len(args) > 0 {
			t.Env[name] = value
		}
	}
	for _, header := range c.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("--header needs a colon, as in 'Authorization: Bearer TOKEN'")
		}
		t.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return []discover.Target{t}, nil
}

func (c *command) configured() (targets []discover.Target, err error) {
	path, _ := filepath.Abs(c.config)
	if os.Getenv(envOuterConfig) == path {
		return nil, fmt.Errorf("%s lists the guard itself: keep the servers in a file of their own", c.config)
	}
	config, err := discover.LoadConfig(c.config)
	if err != nil {
		return nil, err
	}
	names := config.Names()
	if c.server != "" {
		names = []string{c.server}
	}
	for _, name := range names {
		t, err := config.Target(name)
		if err == nil && c.server == "" {
			err = proxy.CheckName(name)
		}
		if err != nil {
			return nil, fmt.Errorf("server %q: %w", name, err)
		}
		t.Env[envOuterConfig] = path
		targets = append(targets, t)
	}
	return targets, nil
}

// nameByOrigin returns the lock's name for the server with this command or URL, or "".
func nameByOrigin(pinned map[string]*catalogue.Server, origin catalogue.Origin) string {
	for _, name := range slices.Sorted(maps.Keys(pinned)) {
		if pinned[name].URL == origin.URL && slices.Equal(pinned[name].Command, origin.Command) {
			return name
		}
	}
	return ""
}

// chooseName picks a server's name as the pin command would. Claiming a false name gains a server nothing under a
// lock, since its tools must then match the tools pinned under that name.
func chooseName(pinned map[string]*catalogue.Server, origin catalogue.Origin, claimed string) string {
	names := slices.Sorted(maps.Keys(pinned))
	alike := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return pinned[name].Identity.Name != claimed })
	switch {
	case pinned[claimed] != nil:
		return claimed
	case len(alike) == 1:
		return alike[0]
	case len(names) == 1 && (claimed == "" || pinned[names[0]].Identity.Name == ""):
		return names[0]
	case claimed != "" && len(claimed) <= catalogue.MaxNameBytes:
		return claimed
	case len(origin.Command) > 0:
		return filepath.Base(origin.Command[0])
	}
	if u, err := url.Parse(origin.URL); err == nil && u.Host != "" {
		return u.Host
	}
	return origin.URL
}

// statedDigest matches the digests of images, and the integrity strings of packages.
var statedDigest = regexp.MustCompile(`^sha(?:256|384|512)[:-][A-Za-z0-9+/]{43,}=*$`)

// statedArtifacts returns the digests that --artifact gives, by target's name.
func (c *command) statedArtifacts(targets []discover.Target) (map[string]string, error) {
	stated := map[string]string{}
	for _, value := range c.artifacts {
		name, artifact, _ := strings.Cut(value, "=")
		if !slices.ContainsFunc(targets, func(t discover.Target) bool { return t.Name == name }) {
			if len(targets) > 1 {
				return nil, fmt.Errorf("--artifact %q: say whose it is, as in SERVER=FILE", value)
			}
			name, artifact = targets[0].Name, value
		}
		if !statedDigest.MatchString(artifact) {
			var err error
			if artifact, err = fileDigest(artifact); err != nil {
				return nil, fmt.Errorf("--artifact is neither a whole digest nor a file: %w", err)
			}
		}
		stated[name] = artifact
	}
	return stated, nil
}

// findArtifact returns the approved digest if a file in the command has it, and "" otherwise.
func findArtifact(t discover.Target, approved string) string {
	for i, path := range t.Command {
		if i == 0 && filepath.Base(path) == path {
			path, _ = exec.LookPath(path)
		} else if !filepath.IsAbs(path) {
			path = filepath.Join(t.Dir, path)
		}
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if digest, _ := fileDigest(path); digest == approved {
			return digest
		}
	}
	return ""
}

func fileDigest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return fmt.Sprintf("sha256:%x", hash.Sum(nil)), nil
}
