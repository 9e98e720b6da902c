//go:build linux

package faults

import (
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var (
	alertName  = regexp.MustCompile(`(?m)- alert: (\w+)$`)
	selector   = regexp.MustCompile(`\b(?:(?:sparsight|grpc|process|go)_[a-z_]+|up)\b(?:\{[^}]*\})?`)
	groupLabel = regexp.MustCompile(`(?:by|on) \(([^)]*)\)`)
)

func (s *site) shipped(names ...string) string {
	data, err := os.ReadFile(filepath.Join("..", "..", filepath.Join(names...)))
	s.must(err)
	return string(data)
}

func TestEachAlertHasARuleTestAndARunbookEntry(t *testing.T) {
	t.Parallel()
	s := &site{T: t, dir: "../../deploy/prometheus"}
	tests, runbook := s.shipped("deploy", "prometheus", "alerts_test.yml"), s.shipped("docs", "operations.md")
	alerts := alertName.FindAllStringSubmatch(s.shipped("deploy", "prometheus", "alerts.yml"), -1)
	for _, alert := range alerts {
		if !strings.Contains(tests, `alertname="`+alert[1]+`"`) || !strings.Contains(runbook, "### "+alert[1]+"\n") {
			t.Errorf("%s lacks a test or a runbook entry", alert[1])
		}
	}
	if output, err := s.command(s.tool("promtool"), "test", "rules", "alerts_test.yml").CombinedOutput(); err != nil || len(alerts) == 0 {
		t.Errorf("%v: %s", err, output)
	}
}

type prometheusAnswer struct {
	Status, Error string
	Data          struct {
		Result []struct{ Metric map[string]string }
		Groups []struct{ Rules []struct{ Query string } }
	}
}

func TestPrometheusHasEverySeriesThatTheDashboardAndAlertsName(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	program := s.tool("prometheus")
	detector := s.detector()
	encoder := s.encoder(detector.Address)
	s.must(os.WriteFile(s.path("alerts.yml"), []byte(s.shipped("deploy", "prometheus", "alerts.yml")), 0o600))
	s.must(os.WriteFile(s.path("prometheus.yml"), []byte(strings.NewReplacer(
		"encoder:7411", encoder.Metrics, "server_name: detector", "server_name: localhost",
		"dns_sd_configs: [{names: [detector], type: A, port: 7421}]", `static_configs: [{targets: ["`+detector.Metrics+`"]}]`,
		"/run/tls", s.path("certs", "monitor"), "15s", "1s",
	).Replace(s.shipped("deploy", "prometheus", "prometheus.yml"))), 0o600))
	address := s.freeAddress()
	s.run(&process{program: program, ready: "Server is ready", args: []string{"--config.file", "prometheus.yml", "--storage.tsdb.path", "series", "--web.listen-address", address}})
	ask := func(path string) prometheusAnswer {
		response, err := http.Get("http://" + address + "/api/v1/" + path)
		s.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		s.must(err)
		answer := s.parseJSON[prometheusAnswer](body)
		if answer.Status != "success" {
			t.Errorf("%s: %s", path, answer.Error)
		}
		return answer
	}
	query := func(expression string) []struct{ Metric map[string]string } {
		return ask("query?query=" + url.QueryEscape(strings.ReplaceAll(expression, "$__rate_interval", "1m"))).Data.Result
	}
	camera, sent := s.camera(encoder.Address), 0
	s.eventually("scrapes of both services", func() bool {
		if sent++; sent%10 == 1 {
			_, err := camera.Encode(t.Context(), noise(strconv.Itoa(sent), 16))
			s.must(err)
		}
		return len(query(`count_over_time(sparsight_encoder_link_up[1m]) > 2 or count_over_time(sparsight_device_spool_frames[1m]) > 2`)) == 2
	})

	var expressions []string
	type dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	for _, panel := range s.parseJSON[dashboard]([]byte(s.shipped("deploy", "grafana", "dashboards", "sparsight.json"))).Panels {
		for _, target := range panel.Targets {
			if expressions = append(expressions, target.Expr); len(query(target.Expr)) == 0 {
				t.Errorf("a panel would be empty: %s", target.Expr)
			}
		}
	}
	panels := len(expressions)
	for _, group := range ask("rules").Data.Groups {
		for _, rule := range group.Rules {
			query(rule.Query)
			expressions = append(expressions, rule.Query)
		}
	}
	for _, expression := range expressions {
		labels, selectors := map[string]bool{}, selector.FindAllString(expression, -1)
		for _, series := range selectors {
			found := query(series)
			if len(found) == 0 {
				t.Errorf("there is no %s", series)
				continue
			}
			for label := range found[0].Metric {
				labels[label] = true
			}
		}
		for _, group := range groupLabel.FindAllStringSubmatch(expression, -1) {
			for label := range strings.SplitSeq(group[1], ", ") {
				if !labels[label] {
					t.Errorf("no series in %s has the label %s", expression, label)
				}
			}
		}
		if len(selectors) == 0 {
			t.Errorf("%s names no series", expression)
		}
	}
	if t.Logf("%d dashboard queries and %d alerts", panels, len(expressions)-panels); panels == 0 || panels == len(expressions) {
		t.Error("some queries were not found")
	}
}
