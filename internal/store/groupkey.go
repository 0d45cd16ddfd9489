package store

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// secret is mixed into every key, so that whoever names a tool cannot choose a name whose hash collides with another's.
var secret = fmt.Sprintf("(toUInt64(%d), toUInt64(%d))", rand.Uint64(), rand.Uint64())

// key returns SQL that hashes some string columns into one UInt64, for use within one statement. A LowCardinality
// column is hashed once for each distinct value, so grouping by this is several times quicker than grouping by the
// texts.
func key(columns ...string) string {
	hashes := make([]string, len(columns))
	for i, column := range columns {
		hashes[i] = "CAST(sipHash64Keyed(" + secret + ", " + column + ") AS UInt64)"
	}
	return "cityHash64(" + strings.Join(hashes, ", ") + ")"
}
