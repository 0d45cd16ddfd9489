package catalogue

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyStandInsAreNoTools(t *testing.T) {
	for name, want := range map[string]bool{
		InstructionsName: false, "(prompt) review": false, "(resource)": false, "(template) a": false,
		"lookup": true, "(instructions) 2": true, "a (prompt)": true,
	} {
		assert.Equal(t, want, IsTool(name), name)
	}
}
