package rollout

// Outline is all that the commands print of a plan, for a client that lays it out itself.
type Outline struct {
	Differences []Difference `json:"differences,omitempty"`
	Warnings    []string     `json:"warnings,omitempty"`
	// Errors say where the preview has failed, or after a run where a write has.
	Errors  []string        `json:"errors,omitempty"`
	Results []ClusterResult `json:"results,omitempty"`
	// Changing are the clusters in which there is something to write.
	Changing []string `json:"changing,omitempty"`
}

// Difference is what would change in one object, in the clusters where that is the same.
type Difference struct {
	Object   string   `json:"object"`
	Action   Action   `json:"action"`
	Clusters []string `json:"clusters"`
	// Text has a line for each field's path, and lines that start with "  - " or "  + " for its values.
	Text string `json:"text"`
}

// ClusterResult is a line of the account.
type ClusterResult struct {
	Cluster string `json:"cluster"`
	Result  string `json:"result"`
	Detail  string `json:"detail,omitempty"`
}

// Outline describes a plan that has been previewed, and perhaps run.
func (p *Plan) Outline() Outline {
	o := Outline{Changing: p.Changing(), Warnings: append(p.stepWarnings(false), p.warnings...), Errors: append(p.refusals(), p.stepErrors(false)...)}
	for _, d := range p.differences(false) {
		o.Differences = append(o.Differences, Difference{Object: d.String(), Action: d.action, Clusters: d.clusters, Text: d.body})
	}
	for _, c := range p.clusters {
		result, detail := c.result()
		o.Results = append(o.Results, ClusterResult{Cluster: c.Name, Result: result, Detail: detail})
	}
	return o
}
