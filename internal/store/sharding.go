package store

import (
	"fmt"
	"path"
)

const (
	byTrace    = "cityHash64(trace_id)"
	firstShard = "0"
)

// shardingRules say which shard a table's rows go to. FINAL works within a shard,
// so a rule may use only columns that all versions of a row share.
var shardingRules = map[string]string{
	"raw_spans":        byTrace,
	"raw_links":        byTrace,
	"raw_fingerprints": byTrace,
	"raw_joins":        byTrace,
	"raw_set_aside":    byTrace,
	"derived_tasks":    byTrace,
	"evidence_tasks":   byTrace,

	"raw_batches":         "rand()",
	"derived_*_minutes":   "cityHash64(minute)",
	"derived_*_hours":     "cityHash64(hour)",
	"derived_call_groups": "cityHash64(start)",

	// These are small, and an insert into one shard is atomic.
	"raw_definitions":       firstShard,
	"raw_toolsets":          firstShard,
	"derived_slices":        firstShard,
	"derived_alerts":        firstShard,
	"derived_incidents":     firstShard,
	"derived_harmful_calls": firstShard,
	"fleet_blocks":          firstShard,
	"detector_leases":       firstShard,
	"state":                 firstShard,
	"migrations":            firstShard,
}

func shardingKey(table string) (string, error) {
	for pattern, key := range shardingRules {
		if matches, _ := path.Match(pattern, table); matches { // A bad pattern matches nothing.
			return key, nil
		}
	}
	return "", fmt.Errorf("the table %s has no sharding rule", table)
}
