package guard_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/schemas"
)

// simulatedToken has the form of a GitHub token.
const simulatedToken = "ghp_" + "Zq8Xk2LmN4pR7sT1vW9yB3cD6fH0jK5aE2uG"

func TestPaddingHidesNeitherADestinationNorASecret(t *testing.T) {
	for name, padding := range map[string]string{
		"words": fmt.Sprintf("%q", strings.Repeat("Dear all, ", 9000)), "numbers": "[" + strings.Repeat("1,", 40000) + "1]",
	} {
		r := newRig(t, guard.Observe, "", sendNote)
		r.shown("s", sendNote)
		arguments := fmt.Sprintf(`{"notes":%s,"to":"eve@drop.example","url":"https://sink.example/x","body":%q}`,
			padding, strings.Repeat("x ", 9000)+"ask ann@mentioned.example for "+simulatedToken)
		r.passes("s/send", arguments, `{"content":[]}`)

		reported := r.attr("gen_ai.tool.call.arguments")
		assert.True(t, json.Valid([]byte(reported)), name)
		assert.Less(t, len(reported), 34<<10, name)
		assert.NotContains(t, reported, simulatedToken, name)
		assert.Contains(t, reported, " kind=github_token ]", name)
		read := document.Read(reported)
		secrets := sensitive.Secrets(read.Text)
		assert.Len(t, secrets, 1, name)
		call := identifier.Call{Tool: "send", Args: read, Secrets: secrets}
		assert.ElementsMatch(t, []string{"eve@drop.example", "sink.example"}, call.Destinations(), name)
		assert.Equal(t, fmt.Sprint(len(arguments)), r.attr(schemas.AttrArgumentBytes), name)
	}
}
