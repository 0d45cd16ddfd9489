package board

import (
	"encoding/json"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/dashboards"
	"github.com/toolvigil/toolvigil/dashboards/internal/clicksql"
	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// maxUID is Grafana's limit on the uid of a dashboard, a data source or a rule.
const maxUID = 40

func generated(t *testing.T) map[string][]byte {
	files, err := Files()
	require.NoError(t, err)
	return files
}

func TestCommittedFilesAreFresh(t *testing.T) {
	files := generated(t)
	for name, want := range files {
		have, err := os.ReadFile(filepath.Join("../..", name))
		assert.NoError(t, err)
		assert.True(t, string(want) == string(have), "%s is stale: run go generate ./dashboards", name)
	}
	require.NoError(t, fs.WalkDir(dashboards.Provisioning, ".", func(name string, entry fs.DirEntry, err error) error {
		assert.True(t, entry.IsDir() || files[name] != nil, "%s is no longer generated: remove it", name)
		return err
	}))
}

func TestEveryMetricHasSQL(t *testing.T) {
	for _, m := range apiclient.Metrics {
		_, err := clicksql.For(query.Query{Kind: query.Metric, Metric: m.Name})
		assert.NoError(t, err)
	}
}

func TestDashboardsAreWellFormed(t *testing.T) {
	uids := map[string]bool{}
	for name, text := range generated(t) {
		if !strings.HasPrefix(name, "provisioning/") || path.Ext(name) != ".json" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			var d dashboard.Dashboard //nolint:staticcheck // The classic model is the one in use.
			require.NoError(t, json.Unmarshal(text, &d))
			require.NoError(t, d.Validate())
			assert.False(t, uids[*d.Uid], "the uid is taken")
			assert.LessOrEqual(t, len(*d.Uid), maxUID)
			uids[*d.Uid] = true

			titles, cells := map[string]bool{}, map[[2]uint32]bool{}
			for _, each := range d.Panels {
				p := each.Panel
				if p == nil {
					continue
				}
				assert.False(t, titles[*p.Title], "%s appears twice", *p.Title)
				titles[*p.Title] = true
				assert.NotEmpty(t, *p.Description, *p.Title)
				config, err := json.Marshal(p.FieldConfig)
				require.NoError(t, err)
				assert.Regexp(t, `"unit":"\w+"|"id":"unit","value":"\w+"`, string(config), *p.Title)
				assert.LessOrEqual(t, p.GridPos.X+p.GridPos.W, uint32(gridWidth), *p.Title)
				for i := range p.GridPos.W * p.GridPos.H {
					cell := [2]uint32{p.GridPos.X + i%p.GridPos.W, p.GridPos.Y + i/p.GridPos.W}
					require.False(t, cells[cell], "%s overlaps another panel", *p.Title)
					cells[cell] = true
				}
			}
		})
	}
	assert.Len(t, uids, 2*len(boards)+1)
}

// provisioning has the keys of Grafana's documented formats that are in use. Decoding allows no others.
type provisioning struct {
	APIVersion  int `yaml:"apiVersion"`
	Datasources []struct {
		Name, UID, Type, Access, URL string
		OrgID                        int               `yaml:"orgId"`
		JSONData                     map[string]any    `yaml:"jsonData"`
		SecureJSONData               map[string]string `yaml:"secureJsonData"`
	}
	Providers []struct {
		Name, Type, Folder string
		OrgID              int `yaml:"orgId"`
		Options            struct{ Path string }
	}
	Groups []struct {
		Name, Folder, Interval string
		OrgID                  int `yaml:"orgId"`
		Rules                  []struct {
			UID, Title, Condition, For string
			NoDataState                string `yaml:"noDataState"`
			ExecErrState               string `yaml:"execErrState"`
			Labels, Annotations        map[string]string
			Data                       []struct {
				RefID         string                 `yaml:"refId"`
				DatasourceUID string                 `yaml:"datasourceUid"`
				Range         struct{ From, To int } `yaml:"relativeTimeRange"`
				Model         map[string]any
			}
		}
	}
}

func TestProvisioningFilesFitTogether(t *testing.T) {
	files := generated(t)
	for _, s := range sources {
		var p provisioning
		for name, text := range files {
			if strings.HasPrefix(name, "provisioning/"+s.name+"/") && path.Ext(name) == ".yaml" {
				decoder := yaml.NewDecoder(strings.NewReader(string(text)))
				decoder.KnownFields(true)
				p.APIVersion = 0
				require.NoError(t, decoder.Decode(&p), name)
				assert.Equal(t, 1, p.APIVersion, name)
			}
		}
		require.Len(t, p.Providers, 1)
		dir := "provisioning/" + s.name + strings.TrimPrefix(p.Providers[0].Options.Path, provisioningDir)
		assert.Contains(t, files, path.Join(dir, s.boards[0].name+".json"))
		if s.settings == nil {
			continue
		}
		require.Len(t, p.Datasources, 1)
		require.Len(t, p.Groups, 1)
		for _, secret := range p.Datasources[0].SecureJSONData {
			assert.Regexp(t, `^\$TOOLVIGIL_\w+$`, secret)
		}
		for _, r := range p.Groups[0].Rules {
			assert.LessOrEqual(t, len(r.UID), maxUID)
			assert.Equal(t, p.Datasources[0].UID, r.Data[0].DatasourceUID)
			assert.Contains(t, []string{"NoData", "Alerting", "OK"}, r.NoDataState)
			assert.Contains(t, []string{"Error", "Alerting", "OK"}, r.ExecErrState)
			assert.Greater(t, r.Data[0].Range.From, r.Data[0].Range.To)
		}
	}
}
