package rawjson

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzAgreesWithADecoder(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` [ ] `, `{"a":1,"a":2}`, `{ "a\\" : "\\\"}," , "b":[{"c":"]:"},[]], "":null }`, `[1, "a,b", {"c":[2]}, "\\"]`,
		`{"a"`, `{"a":"`, `[}`, `{"a":1,2}`, `"`, ``,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		object, items, same := Parse(data), Items(data), MapStrings(data, func(s string) string { return s })
		require.Equal(t, string(data), string(same))
		require.Equal(t, json.Valid(data), Valid(data))
		var members map[string]json.RawMessage
		var values []json.RawMessage
		if json.Unmarshal(data, &members) == nil {
			for name, value := range members {
				require.Equal(t, string(value), string(object.Get(name)))
			}
			require.True(t, Valid(object.JSON()))
		} else if json.Unmarshal(data, &values) == nil {
			require.Len(t, items, len(values))
			for i := range values {
				require.Equal(t, string(values[i]), string(items[i]))
			}
		}
	})
}

func TestEditsKeepTheRest(t *testing.T) {
	object := Parse([]byte(`{"z":1.50,"Name":"a","n":1e400,"name":"b"}`))
	assert.Equal(t, `{"z":1.50,"name":"c","n":1e400}`, string(object.With("name", Quote("c")).JSON()))
	assert.Equal(t, "b", object.String("name"), "the original is unchanged")
	assert.Equal(t, `{"A": [1.0, "B\""]}`, string(MapStrings([]byte(`{"a": [1.0, "b\""]}`), strings.ToUpper)))
}

func TestCanonicalKeepsLargeNumbersApart(t *testing.T) {
	assert.Equal(t, Canonical([]byte(`{"a":1, "b":"\u0078"}`)), Canonical([]byte(`{"b":"x","a":1}`)))
	assert.NotEqual(t, Canonical([]byte(`9007199254740993`)), Canonical([]byte(`9007199254740992`)))
}
