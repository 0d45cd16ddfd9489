package server

import (
	"errors"
	"slices"
	"strings"
)

// A Role is the part of the work that one process does.
type Role string

// The roles.
const (
	// RoleAll does the work of both RoleCollector and RoleDetector.
	RoleAll Role = "all"
	// RoleCollector takes OTLP and stores it.
	RoleCollector Role = "collector"
	// RoleDetector raises alerts from what is stored, and serves the API and the console.
	RoleDetector Role = "detector"
)

// applyRole removes the pipelines and the queue from the configuration if the role is RoleDetector, which takes no spans.
func (o *overlay) applyRole() {
	if o.opts.Role != RoleDetector {
		return
	}
	detections := o.components("extensions", "toolvigil_detection")
	if len(detections) == 0 {
		o.fail(errors.New("--role detector needs the toolvigil_detection extension, which the configuration lacks"))
	}
	// Both roles may share one file that gives the fingerprint key only to the inspect processor, which is about to be removed.
	for _, inspector := range o.components("processors", "toolvigil_inspect") {
		for _, c := range detections {
			if o.opts.FingerprintKey+o.text(c+"::key")+o.text(c+"::key_file") == "" {
				o.set(c+"::key", o.text(inspector+"::key"))
				o.set(c+"::key_file", o.text(inspector+"::key_file"))
			}
		}
	}
	queues := o.components("extensions", "toolvigil_queue")
	for _, key := range append(queues, "receivers", "processors", "connectors", "exporters", "service::pipelines") {
		o.conf.Delete(key)
	}
	running, _ := o.conf.Get("service::extensions").([]any)
	o.set("service::extensions", slices.DeleteFunc(running, func(id any) bool {
		name, _ := id.(string)
		return strings.HasPrefix(name, "toolvigil_queue")
	}))
}
