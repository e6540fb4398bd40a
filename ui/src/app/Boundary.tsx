import { Component, type ReactNode } from 'react';
import { useLocation } from 'wouter';
import { Failure } from '../parts/States';

/** Keeps the navigation alive if a view throws, as it might on an object of an unforeseen shape. */
export function Boundary({ children }: { children: ReactNode }) {
  return <Catcher place={useLocation()[0]}>{children}</Catcher>;
}

interface State {
  place?: string;
  error?: Error;
}

class Catcher extends Component<{ place: string; children: ReactNode }, State> {
  state: State = {};

  static getDerivedStateFromError = (error: Error) => ({ error });
  static getDerivedStateFromProps = ({ place }: { place: string }, state: State) =>
    place === state.place ? null : { place, error: undefined };

  render() {
    return this.state.error ? <Failure error={this.state.error} /> : this.props.children;
  }
}
