package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// mergeSettings make the large tables cheaper to merge, which costs more than
// inserting into them. They are not in the migrations because older servers lack some.
var mergeSettings = map[string][]string{
	"raw_spans": rawMerges, "raw_links": rawMerges, "raw_fingerprints": rawMerges,
	"derived_tasks": {noStatistics, byColumn, "merge_selector_base = 10"},
}

const (
	// No query of ours needs column statistics.
	noStatistics = "auto_statistics_types = ''"
	// Merging column by column is much the faster way for tables this wide.
	byColumn = "vertical_merge_algorithm_min_rows_to_activate = 1"
	// Most counts are unknown for most spans.
	sparseNulls = "nullable_serialization_version = 'allow_sparse'"
)

// rawMerges are the settings of the raw tables. merge_selector_base is about how many parts are merged at once.
// The usual 5 rewrites each row twice as often as 20, for the sake of reads, which raw rows seldom get.
var rawMerges = []string{noStatistics, byColumn, sparseNulls, "merge_selector_base = 20"}

// tuneMerges applies those of mergeSettings that the server allows. It does so once, which leaves an operator free
// to choose others.
func (s *Store) tuneMerges(ctx context.Context, l *layout) error {
	var applied map[string][]string
	if _, err := s.State(ctx, "merges", &applied); err != nil || maps.EqualFunc(applied, mergeSettings, slices.Equal) {
		return err
	}
	for table, settings := range mergeSettings {
		if err := modifySettings(ctx, l, table, settings); err != nil {
			return err
		}
	}
	return s.SaveState(ctx, "merges", mergeSettings)
}

func modifySettings(ctx context.Context, l *layout, table string, settings []string) error {
	const unknownSetting, constraintViolation, accessDenied = 115, 452, 497
	err := l.exec(ctx, l.local, "ALTER TABLE "+table+" MODIFY SETTING "+strings.Join(settings, ", "))
	refusal, ok := errors.AsType[*clickhouse.Exception](err)
	if !ok || !slices.Contains([]int32{unknownSetting, constraintViolation, accessDenied}, refusal.Code) {
		return err
	}
	if len(settings) == 1 {
		return nil
	}
	return errors.Join(modifySettings(ctx, l, table, settings[:1]), modifySettings(ctx, l, table, settings[1:]))
}
