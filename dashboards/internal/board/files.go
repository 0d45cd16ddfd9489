package board

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"

	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// provisioningDir is where Grafana's packages and image look for provisioning files.
const provisioningDir = "/etc/grafana/provisioning"

// Files returns every generated file, by its path under dashboards/. Each source
// gets a folder that Grafana can use as its provisioning folder.
func Files() (map[string][]byte, error) {
	documents := map[string]any{"plugin/src/catalogue.json": catalogue()}
	for _, s := range sources {
		root, name := path.Join("provisioning", s.name), string(s.set)
		for _, b := range s.boards {
			d, err := s.render(b)
			if err != nil {
				return nil, fmt.Errorf("dashboard %s for %s: %w", b.name, s.name, err)
			}
			documents[path.Join(root, "dashboards", name, b.name+".json")] = d
		}
		provision := func(dir, key string, item map[string]any) {
			documents[path.Join(root, dir, name+".yaml")] = map[string]any{"apiVersion": 1, key: []any{item}}
		}
		provision("dashboards", "providers", map[string]any{
			"name": name, "orgId": 1, "type": "file", "folder": s.folder,
			"options": map[string]any{"path": path.Join(provisioningDir, "dashboards", name)},
		})
		if s.settings == nil {
			continue
		}
		settings := map[string]any{"name": s.folder, "uid": name, "type": s.plugin, "orgId": 1, "access": "proxy"}
		maps.Copy(settings, s.settings)
		provision("datasources", "datasources", settings)
		group, err := s.ruleGroup()
		if err != nil {
			return nil, fmt.Errorf("alert rules for %s: %w", s.name, err)
		}
		provision("alerting", "groups", group)
	}

	files := map[string][]byte{}
	var problems []error
	for name, document := range documents {
		text, err := encode(name, document)
		files[name], problems = text, append(problems, err)
	}
	return files, errors.Join(problems...)
}

func encode(name string, document any) ([]byte, error) {
	var text bytes.Buffer
	if path.Ext(name) == ".yaml" {
		e := yaml.NewEncoder(&text)
		e.SetIndent(2)
		err := errors.Join(e.Encode(document), e.Close())
		return text.Bytes(), err
	}
	// The SDK's own marshallers escape every < and >. A second pass leaves SQL readable in a diff.
	first, err := json.Marshal(document)
	if err != nil {
		return nil, err
	}
	var plain any
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	if err = json.Unmarshal(first, &plain); err == nil {
		err = e.Encode(plain)
	}
	return text.Bytes(), err
}

// catalogue tells the query editor what can be asked.
func catalogue() any {
	var metrics []any
	for _, m := range apiclient.Metrics {
		metrics = append(metrics, map[string]any{"metric": m.Name, "title": m.Title, "doc": m.Doc, "ofTools": m.OfTools, "expected": m.Expected})
	}
	return map[string]any{"kinds": query.Kinds, "metrics": metrics, "severities": query.Severities}
}
