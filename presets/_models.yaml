# yaml-language-server: $schema=../schemas/models.schema.json
#
# Model connections, by name. A preset uses `default` unless it names another.
# A saved change is live within two seconds.

# Runs on this machine's CPU, with no account. It is downloaded at the first start.
# A model this small is good for seeing presetd work, and not for real work.
default:
  provider: local
  model: ibm-granite/granite-4.0-350m # a Hugging Face id, or a folder

# For real work, replace `default` with any server that speaks Chat Completions:
#
# default:
#   provider: openai_compatible
#   model: your-model
#   baseUrl: https://llm.example.com/v1
#   apiKey: ${LLM_API_KEY} # read from the environment or .env, so that it stays out of git
