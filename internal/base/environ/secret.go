// Package environ reads Toolvigil's secrets and state folder from environment
// variables, and keeps those secrets out of the environment of child processes.
package environ

import (
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
)

// The variables that hold the server's tokens.
const (
	IngestToken = "TOOLVIGIL_INGEST_TOKEN"
	ReadToken   = "TOOLVIGIL_READ_TOKEN"
	ActToken    = "TOOLVIGIL_ACT_TOKEN"
)

const fileSuffix = "_FILE"

// Secret returns the variable's value, or else the text of the file that NAME_FILE names, or else "".
func Secret(name string) (string, error) {
	value, path := os.Getenv(name), os.Getenv(name+fileSuffix)
	if value != "" || path == "" {
		return value, nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return "", fmt.Errorf("%s%s: %w", name, fileSuffix, err)
	}
	if value = strings.TrimSpace(string(text)); value == "" {
		return "", fmt.Errorf("%s%s: %s is empty", name, fileSuffix, path)
	}
	return value, nil
}

// credentialName matches the variables that hold one of Toolvigil's secrets or name its file, and the OTLP
// exporter's header and client certificate variables.
var credentialName = regexp.MustCompile(`^(TOOLVIGIL_(\w+_(TOKEN|KEY|SECRET|PASSWORD)|CLICKHOUSE|SLACK_URL)(_FILE)?|` +
	`OTEL_EXPORTER_OTLP_(\w+_)?(HEADERS|CLIENT_KEY|CLIENT_CERTIFICATE))$`)

// IsCredential reports whether a variable of this process holds a credential of Toolvigil or of
// its OTLP exporter. One of their URLs counts if it has a user name or a password in it.
func IsCredential(name string) bool {
	if strings.HasPrefix(name, "TOOLVIGIL_") || strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") {
		if u, err := url.Parse(strings.TrimSpace(os.Getenv(name))); err == nil && u.User != nil {
			return true
		}
	}
	return credentialName.MatchString(name)
}

// WithoutCredentials returns an environment for a child process, less this process's credentials,
// whether under their own names or copied into other variables. A variable to which the
// child was given a different value of its own stays.
func WithoutCredentials(environ []string) []string {
	var own, secrets []string
	for _, pair := range os.Environ() {
		if name, value, _ := strings.Cut(pair, "="); IsCredential(name) {
			own, secrets = append(own, pair), append(secrets, secretsIn(name, value)...)
		}
	}
	return slices.DeleteFunc(slices.Clone(environ), func(pair string) bool {
		_, value, _ := strings.Cut(pair, "=")
		return slices.Contains(own, pair) || slices.ContainsFunc(secrets, func(secret string) bool { return containsSecret(value, secret) })
	})
}

var authorization = regexp.MustCompile(`(?i)authorization\s*=\s*(?:\w+ +)?([^,\s]+)`)

// secretsIn returns the tokens and passwords that a credential's variable holds, or that are in the file which it names.
func secretsIn(name, value string) (secrets []string) {
	if u, err := url.Parse(strings.TrimSpace(value)); err == nil && u.User != nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password, value)
	}
	switch base := strings.TrimSuffix(name, fileSuffix); {
	case strings.HasSuffix(name, "_HEADERS"):
		for _, match := range authorization.FindAllStringSubmatch(unescaped(value), -1) {
			secrets = append(secrets, match[1])
		}
	case strings.HasSuffix(base, "_TOKEN"):
		token, _ := Secret(base) // A file that cannot be read has leaked nothing.
		secrets = append(secrets, token)
	}
	return secrets
}

// containsSecret reports whether a value has a secret in it. A short secret counts only
// as a whole word, since it may also occur by chance inside other text, such as a path.
func containsSecret(value, secret string) bool {
	const shortest, unmistakable = 6, 16
	if len(secret) >= unmistakable {
		return strings.Contains(value, secret) || strings.Contains(unescaped(value), secret)
	}
	words := strings.FieldsFunc(unescaped(value), func(r rune) bool { return strings.ContainsRune(" =,", r) })
	return len(secret) >= shortest && slices.Contains(words, secret)
}

func unescaped(value string) string {
	if plain, err := url.PathUnescape(value); err == nil {
		return plain
	}
	return value
}
