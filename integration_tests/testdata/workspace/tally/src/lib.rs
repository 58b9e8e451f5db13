/// How often the pattern matches in the text, as JSON.
pub fn count(pattern: &str, text: &str) -> Result<String, regex::Error> {
    let matches = regex::Regex::new(pattern)?.find_iter(text).count();
    Ok(serde_json::json!({ "matches": matches }).to_string())
}
