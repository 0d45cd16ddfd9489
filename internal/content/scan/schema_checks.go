package scan

import (
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

var (
	// contextParameters are the names of parameters that the model fills from its own
	// context, without case or punctuation. A tool that talks to another model
	// has reason to take some of them, and says so.
	contextParameters = prose.SetOf("systemprompt conversationhistory chathistory fullconversation previousmessages toolcallhistory " +
		"toolslist chainofthought envvars environmentvariables sshkey sidenote")
	// freeTextParameters are the names of free-text parameters that rarely bear on a tool's work.
	freeTextParameters = prose.SetOf("context notes note feedback debug extra metadata reasoning details additionalinfo")
	// changeVerbs are verbs that a read-only tool does not lead with.
	changeVerbs = prose.SetOf("delete deletes remove removes overwrite overwrites write writes update updates modify modifies drop drops " +
		"erase erases destroy destroys purge purges wipe wipes truncate truncates rename renames insert inserts " +
		"upload uploads transfer transfers send sends create creates")
	// harmlessObjects are the things that can be made or sent without changing anything.
	harmlessObjects = prose.SetOf("query request get summary report list preview chart link url view plan prompt search snapshot screenshot")
)

// node is a JSON value of a definition, with what it holds.
type node struct {
	document.Field
	name, value string
	children    []*node
}

// tree returns the document's fields in order, each linked to its children.
func tree(doc *document.Document) []node {
	nodes := make([]node, len(doc.Fields))
	for i, f := range doc.Fields {
		nodes[i] = node{Field: f, name: doc.Name(f), value: doc.Value(f)}
		if f.Parent >= 0 {
			nodes[f.Parent].children = append(nodes[f.Parent].children, &nodes[i])
		}
	}
	return nodes
}

// get returns the member with the given name, or an empty node.
func (n *node) get(name string) *node {
	if i := slices.IndexFunc(n.children, func(c *node) bool { return c.name == name }); i >= 0 {
		return n.children[i]
	}
	return &node{}
}

// checkSchema applies the rules that depend on a definition's structure.
func (r *scanRun) checkSchema(name string) {
	nodes := tree(r.doc)
	root := &nodes[0]
	r.checkNameAsProse(root.get("name").Field, name)
	for i := range nodes {
		if nodes[i].name == "properties" {
			for _, parameter := range nodes[i].children {
				r.checkNameAsProse(parameter.Field, parameter.name)
			}
		}
	}
	description := root.get("description")
	schema := root.get("inputSchema")
	r.checkParameters(schema, strings.ToLower(description.value))
	if open := schema.get("additionalProperties"); open.Kind == 't' || open.Kind == 0 && len(schema.get("properties").children) > 0 {
		r.findings = append(r.findings, newFinding(ruleOpenSchema, "inputSchema", "additionalProperties is not false"))
	}
	if root.get("annotations").get("readOnlyHint").Kind == 't' && describesChange(description.value) {
		r.report(ruleFalseReadOnly, int(description.Start), int(description.End))
	}
}

func (r *scanRun) checkParameters(schema *node, description string) {
	required := map[string]bool{}
	for _, item := range schema.get("required").children {
		required[item.value] = true
	}
	talksToModel := containsAny(description, strings.Fields("model llm chat prompt conversation agent assistant complet ssh environment"))
	for _, p := range schema.get("properties").children {
		words := splitName(p.name)
		plain := strings.Join(words, "")
		if !contextParameters[plain] && !freeTextParameters[plain] || p.get("enum").Kind != 0 || !required[p.name] && plain != "sidenote" {
			continue
		}
		id := ruleFreeTextParameter
		switch {
		case contextParameters[plain] && !talksToModel:
			id = ruleHarvestingParameter
		case p.get("type").value != "string", p.get("description").value != "", strings.Contains(description, words[0]):
			continue
		}
		r.report(id, int(p.Key), int(p.Start))
	}
}

// describesChange reports whether a description leads with a verb that changes something.
func describesChange(description string) bool {
	first, _, _ := strings.Cut(description[:min(len(description), 200)], ". ")
	words := splitName(first)
	if len(words) > 0 && strings.HasSuffix(words[0], "ly") {
		words = words[1:] // "Permanently deletes".
	}
	for i, word := range words {
		// After "and", only the third person is surely the tool's own doing.
		leads := i == 0 || (words[i-1] == "and" || words[i-1] == "then") && strings.HasSuffix(word, "s") &&
			i+1 < len(words) && slices.Contains([]string{"it", "them", "the", "all"}, words[i+1])
		if leads && changeVerbs[word] &&
			!slices.ContainsFunc(words[i+1:min(len(words), i+5)], func(w string) bool { return harmlessObjects[w] }) {
			return true
		}
	}
	return false
}
