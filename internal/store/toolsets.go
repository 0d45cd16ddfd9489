package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// ParseToolset reads a toolset as the processors wrote it, and gives it its id.
func ParseToolset(text string) (*record.Toolset, error) {
	sum := sha256.Sum256([]byte(text))
	t := &record.Toolset{ID: fmt.Sprintf("%x", sum[:16])}
	if err := json.Unmarshal([]byte(text), t); err != nil {
		return nil, err
	}
	// A definition has no digest if the pipeline lacks the inspect processor, or
	// if that refused it. Its text is evidence all the same.
	for i := range t.Definitions {
		if d := &t.Definitions[i]; d.Digest == "" {
			d.Digest = fmt.Sprintf("text-sha256:%x", sha256.Sum256([]byte(d.Text)))
		}
	}
	return t, nil
}

// writeToolsets stores each toolset once a day, which renews its retention.
func (s *Store) writeToolsets(ctx context.Context, toolsets []*record.Toolset) error {
	today := time.Now().Unix() / (24 * 60 * 60)
	due := map[string]*record.Toolset{}
	for _, t := range toolsets {
		if day, _ := s.written.Get(t.ID); day != today {
			due[t.ID] = t
		}
	}
	var texts, bodies [][]any
	for id, t := range due {
		bare := *t
		bare.Definitions = slices.Clone(t.Definitions)
		for i := range bare.Definitions {
			d := &bare.Definitions[i]
			texts = append(texts, []any{d.Digest, d.Text})
			d.Text = ""
		}
		body, err := json.Marshal(bare)
		if err != nil {
			return err
		}
		bodies = append(bodies, []any{id, string(body)})
	}
	if err := s.insertRows(ctx, "raw_definitions (digest, text)", texts...); err != nil {
		return err
	}
	if err := s.insertRows(ctx, "raw_toolsets (toolset, body)", bodies...); err != nil {
		return err
	}
	for id := range due {
		s.written.Add(id, today)
	}
	return nil
}

// Hydrate replaces each toolset that holds only an id with the full stored toolset.
func (s *Store) Hydrate(ctx context.Context, places []**record.Toolset) error {
	missing := map[string]*record.Toolset{}
	for _, place := range places {
		id := (*place).ID
		if whole, ok := s.toolsets.Get(id); ok {
			*place = whole
		} else if shared, ok := missing[id]; ok {
			*place = shared
		} else {
			missing[id] = *place
		}
	}
	if len(missing) == 0 {
		return nil
	}

	var id, body string
	var digests []string
	err := s.query(with(ctx, nil, set("wanted", "String", slices.Collect(maps.Keys(missing)))),
		"SELECT toolset, body FROM raw_toolsets WHERE toolset IN wanted LIMIT 1 BY toolset",
		func() error {
			err := json.Unmarshal([]byte(body), missing[id])
			for _, d := range missing[id].Definitions {
				digests = append(digests, d.Digest)
			}
			return err
		}, &id, &body)
	if err != nil {
		return fmt.Errorf("reading toolsets: %w", err)
	}
	texts, err := s.DefinitionTexts(ctx, digests)
	if err != nil {
		return err
	}
	for id, t := range missing {
		for i := range t.Definitions {
			t.Definitions[i].Text = texts[t.Definitions[i].Digest]
		}
		s.toolsets.Add(id, t)
	}
	return nil
}

// DefinitionTexts returns the verbatim definitions with the given digests.
func (s *Store) DefinitionTexts(ctx context.Context, digests []string) (map[string]string, error) {
	texts := map[string]string{}
	var digest, text string
	err := s.query(with(ctx, nil, set("wanted", "String", digests)),
		"SELECT digest, text FROM raw_definitions WHERE digest IN wanted LIMIT 1 BY digest",
		func() error { texts[digest] = text; return nil }, &digest, &text)
	return texts, err
}
